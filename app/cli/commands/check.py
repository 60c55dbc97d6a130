"""`sitewatch check`."""

from pathlib import Path

import click


@click.command()
@click.argument("site_file", type=click.Path(path_type=Path))
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
def command(site_file: Path, strict: bool) -> None:
    """Check a site file, and print each fault with its position, and what no rule watches."""
    from app.settings import load_settings
    from app.site_file import check_site_file
    from app.site_file.coverage import format_coverage
    from app.terminal import escape_unprintable

    settings = load_settings()
    report = check_site_file(site_file, settings)
    for line in report.format_lines():
        click.echo(line)
    spec = report.spec
    if spec is None or (strict and report.findings):
        raise SystemExit(1)
    for line in format_coverage(spec, settings):
        click.echo(escape_unprintable(line))
    click.echo(
        f"{escape_unprintable(str(site_file))} is valid. Brokers: {len(spec.brokers)}, "
        f"rooms: {len(spec.rooms)}, flows: {len(spec.flows) + len(spec.rules)}, "
        f"factories: {len(spec.factories)}."
    )
