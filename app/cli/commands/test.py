"""`sitewatch test`."""

from pathlib import Path

import click


@click.command()
@click.argument("test_files", nargs=-1, required=True, type=click.Path(path_type=Path))
def command(test_files: tuple[Path, ...]) -> None:
    """Replay the series in each test file, and compare the alarms and notifications."""
    from app.rule_tests.runner import run_test_file
    from app.settings import load_settings
    from app.terminal import escape_unprintable

    settings, passed_count, failed_count = load_settings(), 0, 0
    for path in test_files:
        for name, differences in run_test_file(path, settings):
            for line in (f"{'FAIL' if differences else 'ok  '} {name}", *differences):
                click.echo(escape_unprintable(line))
            failed_count += bool(differences)
            passed_count += not differences
    click.echo(f"Passed: {passed_count}, failed: {failed_count}.")
    if failed_count:
        raise SystemExit(1)
