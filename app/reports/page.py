"""Renders a report as one self-contained HTML page."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, tzinfo
from functools import cache, lru_cache

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup

from app.reports.figures import PeriodStatistics
from app.reports.report import Report, ReportSection

_PLOT_WIDTH, _PLOT_HEIGHT = 900, 160
_TICK_COUNT = 4


@dataclass(frozen=True)
class _ChartScale:
    """Maps timestamps and values to SVG coordinates."""

    since: float
    until: float
    lowest: float
    highest: float

    def get_x(self, timestamp: float) -> float:
        return round((timestamp - self.since) / (self.until - self.since) * _PLOT_WIDTH, 1)

    def get_y(self, value: float) -> float:
        return round((self.highest - value) / (self.highest - self.lowest) * _PLOT_HEIGHT, 1)

    def format_path(self, lines: list[list[tuple[float, float]]]) -> str:
        since, highest = self.since, self.highest
        x_factor = _PLOT_WIDTH / (self.until - since)
        y_factor = _PLOT_HEIGHT / (highest - self.lowest)
        return "".join(
            "M"
            + " ".join(
                [
                    f"{int((x - since) * x_factor + 0.5)},{int((highest - y) * y_factor + 0.5)}"
                    for x, y in line
                ]
            )
            for line in lines
        )

    @property
    def value_ticks(self) -> list[float]:
        return _divide_range(self.lowest, self.highest)

    @property
    def time_ticks(self) -> list[float]:
        return _divide_range(self.since, self.until)


def render_report(report: Report, timezone: tzinfo) -> Iterator[str]:
    """Yield the HTML of `report` in pieces, with times in `timezone`."""

    def format_time(timestamp: float) -> str:
        return datetime.fromtimestamp(timestamp, timezone).strftime("%Y-%m-%d %H:%M %Z")

    def build_scale(section: ReportSection) -> _ChartScale:
        values = [value for line in section.plot for _, value in line]
        values += [float(limit["value"] or 0) for limit in section.limits]
        lowest, highest = min(values, default=0), max(values, default=1)
        padding = 0 if lowest < highest else max(abs(lowest) / 10, 1)
        return _ChartScale(report.since, report.until, lowest - padding, highest + padding)

    return _load_template().generate(
        report=report,
        alarms_by_id={alarm.id: alarm for alarm in report.alarms},
        format_time=format_time,
        build_scale=build_scale,
        width=_PLOT_WIDTH,
        height=_PLOT_HEIGHT,
    )


@cache
def _load_template() -> Template:
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        number=_format_number, duration=_format_duration, statistics_cells=_format_statistics_cells
    )
    return environment.get_template("report.html")


def _divide_range(start: float, end: float) -> list[float]:
    return [start + (end - start) * index / _TICK_COUNT for index in range(_TICK_COUNT + 1)]


def _format_statistics_cells(figures: PeriodStatistics) -> Markup:
    """Return the table cells of `figures`. They hold only numbers, so nothing needs escaping."""
    mean = None if figures.mean is None else round(figures.mean, 2)
    outside_cell = '<td class="outside">' if figures.outside_seconds else "<td>"
    gap_cell = '<td class="gap">' if figures.gap_seconds else "<td>"
    return Markup(
        f"<td>{figures.reading_count}<td>{_format_number(figures.minimum)}"
        f"<td>{_format_number(mean)}<td>{_format_number(figures.maximum)}"
        f"<td>{_format_duration(figures.within_seconds)}"
        f"{outside_cell}{_format_duration(figures.outside_seconds)}"
        f"{gap_cell}{_format_duration(figures.gap_seconds)}"
    )


def _format_number(value: float | None) -> str:
    return "" if value is None else f"{value:.6g}"


@lru_cache(maxsize=256)
def _format_duration(seconds: float | None) -> str:
    """Format `seconds` as in `2 h 5 min`. Under a minute it keeps seconds, so it is never 0."""
    if seconds is None:
        return ""
    if 0 < seconds < 60:
        return f"{max(seconds, 1):.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    parts = [f"{count} {unit}" for count, unit in ((hours, "h"), (minutes, "min")) if count]
    return " ".join(parts) or "0"
