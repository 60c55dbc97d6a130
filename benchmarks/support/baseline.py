"""Runs Python programs on this source tree or on a baseline, to compare the two in one run."""

import os
from pathlib import Path

import click

CURRENT_TREE = Path(__file__).resolve().parents[2]

baseline_option = click.option(
    "--baseline",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="Another source tree of sitewatch to compare with, such as a checkout of 0.1.0.",
)


def build_environment(source_tree: Path) -> dict[str, str]:
    """Return the environment of a Python process that imports sitewatch from `source_tree`."""
    return os.environ | {"PYTHONPATH": str(source_tree), "PYTHONSAFEPATH": "1"}
