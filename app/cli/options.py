"""Command-line options that override a setting."""

import os
from collections.abc import Callable
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])


def build_setting_option(
    *flags: str, variable: str, **attributes: Any
) -> Callable[[Command], Command]:
    """Return an option that sets the environment `variable`."""

    def set_variable(_context: click.Context, _parameter: click.Parameter, value: Any) -> None:
        if value is not None:
            os.environ[variable] = str(value)

    return click.option(*flags, expose_value=False, callback=set_variable, **attributes)


data_option = build_setting_option(
    "--data",
    variable="SITEWATCH_DATA",
    metavar="DIRECTORY",
    help="The data directory.  [default: SITEWATCH_DATA, or sitewatch-data]",
)
