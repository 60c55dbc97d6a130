"""Entry point of the `sitewatch` command."""

import pkgutil
from importlib import import_module
from typing import Any

import click

from app.cli.options import data_option
from domain.errors import InputError


class LazyCommandGroup(click.Group):
    """Exposes each module of `package`, except those in `skip`, as a lazily imported command."""

    def __init__(self, *args: Any, package: str, skip: tuple[str, ...] = (), **kwargs: Any) -> None:
        super().__init__(*args, context_settings={"help_option_names": ["-h", "--help"]}, **kwargs)
        self._package = package
        self._skip = skip

    def list_commands(self, ctx: click.Context) -> list[str]:
        modules = pkgutil.iter_modules(import_module(self._package).__path__)
        return [
            module.name.replace("_", "-") for module in modules if module.name not in self._skip
        ]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name.replace("_", "-") not in self.list_commands(ctx):
            return None
        command: click.Command = import_module(
            f"{self._package}.{cmd_name.replace('-', '_')}"
        ).command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=LazyCommandGroup, package="app.cli.commands")
@data_option
@click.version_option(package_name="sitewatch")
def main() -> None:
    """Watch building and factory sensors. Start with `sitewatch serve` or `sitewatch demo`."""
    # Click calls this only before a subcommand, so `sitewatch --help` loads no plugin.
    from app.plugins import load_node_type_plugins

    load_node_type_plugins()
