"""`sitewatch refresh`."""

import json
from typing import TYPE_CHECKING, Any

import click

from domain.errors import InputError

if TYPE_CHECKING:
    from app.api.settings import ApiSettings

_LOOPBACK_BY_WILDCARD = {"0.0.0.0": "127.0.0.1", "::": "::1"}


@click.command()
@click.argument("factories", nargs=-1)
@click.option("--url", help="A worker's API. By default, SITEWATCH_API_HOST and _PORT.")
def command(factories: tuple[str, ...], url: str | None) -> None:
    """Have a running worker rescore FACTORIES, or all, and print the scores as JSON."""
    import asyncio

    from app.settings import load_settings

    settings = load_settings().api
    host = _LOOPBACK_BY_WILDCARD.get(settings.host, settings.host)
    url = url or f"http://{f'[{host}]' if ':' in host else host}:{settings.port}"
    click.echo(json.dumps(asyncio.run(_request_refresh(url, factories, settings)), indent=2))


async def _request_refresh(url: str, factories: tuple[str, ...], settings: "ApiSettings") -> Any:
    import aiohttp

    from bridges.common.monitor import describe_error

    headers = {"X-User-Id": "1", "X-User-Role": "ADMIN"}
    if settings.token:
        headers["Authorization"] = f"Bearer {settings.token.get_secret_value()}"
    try:
        async with aiohttp.request(
            "POST",
            f"{url.rstrip('/')}/api/site/factories/refresh",
            json={"action": "refresh_pipeline_status", "factories": factories},
            headers=headers,
            timeout=aiohttp.ClientTimeout(total=60),
        ) as response:
            response_body = await response.json()
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:
        raise InputError(
            f"no worker's API answers at {describe_error(url)}: {describe_error(error)}"
        ) from None
    if not response.ok:
        raise InputError(f"the worker answered {response.status}: {response_body.get('message')!a}")
    return response_body
