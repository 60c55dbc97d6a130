"""A progress bar on standard error."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager


def show_progress_bar(get_progress: Callable[[], float]) -> AbstractContextManager[object]:
    """Return a context manager that shows `get_progress()`, from 0 to 1, below other output."""
    from rich.console import Console
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Table

    def render_row() -> Table:
        row = Table.grid(padding=1)
        row.add_row(
            "Replaying",
            ProgressBar(total=1, completed=get_progress(), width=40),
            f"{get_progress():.0%}",
        )
        return row

    return Live(
        get_renderable=render_row,
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    )
