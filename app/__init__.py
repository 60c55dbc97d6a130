"""The sitewatch application. `faust -A app` looks up the Faust app and its agents here."""

from functools import cache
from typing import Any


def __getattr__(name: str) -> Any:
    """Return the Faust app for `app`, or the agent called `name`, as `faust send @NAME` expects.

    The app is created on first access, so that the other commands never import Faust. No module
    of this package may have the name of an agent.
    """
    if name == "app":
        return _get_app()
    if _get_app.cache_info().currsize and name in _get_app().agents:
        return _get_app().agents[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


@cache
def _get_app() -> Any:
    from app.worker.faust_app import create_app_from_environment

    return create_app_from_environment()
