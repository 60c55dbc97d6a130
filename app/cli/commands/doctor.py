"""`sitewatch doctor`."""

import asyncio
import logging
import os

import click


@click.command()
@click.option(
    "--timeout",
    type=click.FloatRange(0, 600, min_open=True),
    default=5.0,
    show_default=True,
    help="Seconds that each server may take.",
)
def command(timeout: float) -> None:
    """Try each configured server, and say what is wrong. Writes no data."""
    from app.doctor import run_diagnostics
    from app.settings import load_settings

    async def print_findings() -> None:
        findings = await run_diagnostics(settings, timeout)
        name_width = max(len(finding.name) for finding in findings)
        for name, ok, text in findings:
            status_label = click.style("ok  ", fg="green") if ok else click.style("FAIL", fg="red")
            click.echo(f"{status_label}  {name:{name_width}}  {text}")
        # A normal exit would join the threads that are still blocked on an unresponsive server.
        os._exit(0 if all(finding.ok for finding in findings) else 1)

    settings = load_settings()
    logging.disable()
    asyncio.run(print_findings())
