"""The `sheet` key of a site file."""

from pathlib import Path

from domain.errors import InputError
from domain.site.spec import SiteSpec


def include_sheet(spec: SiteSpec, path: Path) -> tuple[SiteSpec, list[str]]:
    """Return `spec` with the rooms and sensors of the sheet at `path`, and the sheet's errors."""
    from app.sheet.columns import find_sheet
    from app.sheet.files import MAX_BYTES, read_tables
    from app.sheet.merge import build_vocabulary, merge_sheet

    try:
        with path.open("rb") as file:
            tables = read_tables(file.read(MAX_BYTES + 1), "utf-8")
        merged = merge_sheet(spec, find_sheet(tables, build_vocabulary(spec)))
    except OSError as error:
        return spec, [f"{path}: {error.strerror}"]
    except (InputError, ValueError) as error:
        return spec, [f"{path}: {error}"]
    return merged.spec, [f"{path}: {issue.format_line()}" for issue in merged.errors]
