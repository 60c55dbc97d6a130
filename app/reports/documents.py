"""The documents that the command and the API produce."""

from collections.abc import Iterator
from typing import Literal

from msgspec import json

from app.reports.exports import export_alarms, export_readings
from app.reports.page import render_report
from app.reports.report import ReportOptions, build_report
from app.reports.scope import ReportScope

DocumentName = Literal["report.html", "report.json", "readings.csv", "alarms.csv"]


def generate_document(
    name: DocumentName, scope: ReportScope, options: ReportOptions
) -> Iterator[bytes]:
    """Yield the document `name` in chunks. Invalid input raises before the first chunk."""
    match name:
        case "readings.csv":
            yield from export_readings(scope)
        case "alarms.csv":
            yield from export_alarms(scope)
        case "report.json":
            yield json.encode(build_report(scope, options))
        case "report.html":
            yield "".join(render_report(build_report(scope, options), scope.site.timezone)).encode()
