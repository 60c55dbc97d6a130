"""The heartbeat: periodic requests that tell an outside monitor that sitewatch works."""

import asyncio
from collections.abc import Callable

import aiohttp

from bridges.common.monitor import HealthMonitor
from bridges.control_store.variables import read_environment
from bridges.notifications.channel import DeliveryError
from bridges.notifications.http_channel import REQUEST_TIMEOUT_SECONDS, describe_http_error
from domain.errors import InputError
from domain.site.receiver_urls import resolve_variables, validate_http_url
from domain.site.snapshot import Site

_COMPONENT = "heartbeat"
_RECHECK_SECONDS = 2


async def run_heartbeat(get_site: Callable[[], Site], monitor: HealthMonitor) -> None:
    """Request the site's heartbeat URL periodically while the pipeline makes progress."""
    try:
        while True:
            site, delay_seconds = get_site(), float(_RECHECK_SECONDS)
            if site.notifications.heartbeat is None:
                monitor.remove_component(_COMPONENT)
            elif monitor.is_progressing():
                delay_seconds = site.settings.notifications.heartbeat_seconds
                try:
                    await _send_heartbeat(site.notifications.heartbeat.url)
                    monitor.mark_up(_COMPONENT)
                except DeliveryError as error:
                    monitor.mark_down(_COMPONENT, str(error))
            await asyncio.sleep(delay_seconds)
    finally:
        monitor.remove_component(_COMPONENT)


async def _send_heartbeat(url_template: str) -> None:
    try:
        url = validate_http_url(resolve_variables(url_template, read_environment()))
        async with aiohttp.request(
            "GET",
            url,
            headers={"User-Agent": "sitewatch"},
            allow_redirects=False,
            timeout=aiohttp.ClientTimeout(total=REQUEST_TIMEOUT_SECONDS),
        ) as response:
            if not 200 <= response.status < 300:
                raise DeliveryError(f"HTTP {response.status}")
    except (aiohttp.ClientError, TimeoutError) as error:
        raise DeliveryError(describe_http_error(error)) from None
    except InputError as error:
        raise DeliveryError(str(error)) from None
    except ValueError:
        raise DeliveryError("the url must be http://host/path or https://host/path") from None
