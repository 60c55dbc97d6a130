"""`sitewatch inspect`."""

from pathlib import Path
from typing import IO

import click


@click.command()
@click.argument("file", type=click.File("rb"), default="-")
@click.option("--config", type=click.Path(path_type=Path), help="The site file.")
@click.option("--topic", help="The MQTT topic of a payload that belongs to an input.")
@click.option("--profile", help="A profile of the site file, to apply to every sensor.")
@click.option("--format", "output_format", type=click.Choice(["text", "jsonl"]), default="text")
def command(
    file: IO[bytes], config: Path | None, topic: str | None, profile: str | None, output_format: str
) -> None:
    """Show what each key of a payload becomes and why, and print a profile to start from.

    FILE, or standard input, holds uplinks, a decoder's output, or `mosquitto_sub -F %j` lines.
    """
    import msgspec

    from app.inspection.preview import PayloadInspector
    from app.inspection.report import format_previews, preview_text
    from app.settings import load_settings
    from app.site_file import load_site_file
    from app.terminal import escape_unprintable
    from domain.errors import InputError
    from domain.site.spec import SiteSpec, compile_site

    settings = load_settings()
    path = config or settings.site
    site = compile_site(load_site_file(path, settings) if path else SiteSpec(), settings, None)
    if profile is not None and profile not in site.profiles:
        raise InputError(f"--profile: the site file has no profile {profile!r}")
    text = file.read().decode("utf-8-sig", "replace")
    previews = list(
        preview_text(text, PayloadInspector(site, site.profiles.get(profile or "")), topic)
    )
    if output_format == "jsonl":
        click.echo(msgspec.json.Encoder().encode_lines(previews), nl=False)
    else:
        click.echo("\n".join(map(escape_unprintable, format_previews(previews))))
    if not any(preview.outcome == "accepted" for preview in previews):
        raise SystemExit(1)
