"""Helpers that run the doctor against test servers only."""

from app.doctor import run_diagnostics
from app.settings import AppSettings


async def run_checks(directory, timeout_seconds=60, **groups):
    """Return the results by check name, without recipient hash. `groups` must set a Kafka URL."""
    assert groups["kafka"]["url"]
    results = await run_diagnostics(
        AppSettings(_env_file=None, data=directory / "data", **groups), timeout_seconds
    )
    return {result.name.partition("-")[0]: result for result in results}


def get_failures(results):
    return {name: result.message for name, result in results.items() if not result.ok}
