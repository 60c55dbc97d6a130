"""`python -m benchmarks`."""

import click

from app.cli.main import LazyCommandGroup


@click.group(cls=LazyCommandGroup, package="benchmarks", skip=("__main__", "support"))
def main() -> None:
    """Measure sitewatch. Each command ends with a line of JSON."""


main()
