"""`sitewatch export`."""

import json
from typing import BinaryIO, Literal

import click


@click.command()
@click.option(
    "--output",
    "-o",
    type=click.File("wb", atomic=True, lazy=True),
    default="-",
    help="The file to write, in place of standard output.",
)
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["yaml", "json", "csv", "xlsx"]),
    help="csv and xlsx write the sheet of rooms and sensors.  "
    "[default: yaml, unless the output ends in .csv or .xlsx]",
)
def command(output: BinaryIO, output_format: Literal["yaml", "json", "csv", "xlsx"] | None) -> None:
    """Write the control store as a site file, with ${NAME} in place of each password."""
    import yaml

    from app.settings import load_settings
    from app.sheet.store import export_sheet
    from bridges.control_store.database import open_store_for_command
    from bridges.control_store.entries import export_site

    extension = str(getattr(output, "name", "")).lower().rpartition(".")[2]
    if output_format is None and extension in ("csv", "xlsx"):
        output_format = "csv" if extension == "csv" else "xlsx"
    settings = load_settings()
    with (
        open_store_for_command(settings.store, settings.data, create=False) as store,
        store.begin_read() as db,
    ):
        if output_format == "csv" or output_format == "xlsx":
            output.write(export_sheet(db, output_format))
            return
        site = export_site(db)
    if site.keys() == {"timezone"}:
        click.echo(f"warning: {store.name} holds no site", err=True)
    if output_format == "json":
        output.write(json.dumps(site, indent=2, ensure_ascii=False).encode() + b"\n")
    else:
        text = yaml.dump(
            site,
            Dumper=yaml.CSafeDumper,
            sort_keys=False,
            allow_unicode=True,
            default_flow_style=None,
            width=100,
        )
        output.write(text.encode())
