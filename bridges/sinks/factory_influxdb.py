"""Sink that writes factory scores, readings and node usage to InfluxDB."""

from collections.abc import Iterator, Sequence

from bridges.sinks.base import RejectedRecord
from bridges.sinks.factory_read_model import FactorySink
from bridges.sinks.influx_writer import InfluxWriter
from bridges.sinks.line_protocol import format_tags
from bridges.sinks.settings import InfluxSettings
from domain.factory_keys import AI_SCORE_FIELDS, SENSOR_FIELD_UNITS, USAGE_FIELD_UNITS
from domain.records.factories import RISK_LEVELS, FactoryEvent, Number
from domain.times import parse_time, to_milliseconds

_INFRA_COUNT_FIELDS = ("nodes_total", "nodes_ready", "pods_total", "pods_ready")


class FactoryInfluxSink(FactorySink):
    name = "factory-influxdb"

    def __init__(self, settings: InfluxSettings) -> None:
        self._writer = InfluxWriter(settings)

    async def connect(self) -> None:
        await self._writer.connect()

    async def write(self, records: Sequence[FactoryEvent]) -> Sequence[RejectedRecord]:
        return await self._writer.write(["\n".join(format_event_lines(event)) for event in records])

    async def close(self) -> None:
        await self._writer.close()


def format_event_lines(event: FactoryEvent) -> Iterator[str]:
    """Yield the line protocol points of `event`; graph and rejection events have none."""
    factory_tags = format_tags(factory_id=event.factory_id)
    latest, processed = event.latest, event.processed
    if latest and (risk := latest.risk) and (status := latest.pipeline_status):
        scores = {
            "score": risk.score,
            "base_score": risk.base_score,
            "level": RISK_LEVELS.index(risk.level),
            "infra_age_seconds": status.latest_infra_state_age_seconds,
        }
        yield from _format_line(f"factory_risk{factory_tags}", scores, risk.calculated_at)
    if processed and (state := processed.factory_state):
        readings = {name: getattr(state, name) for name in (*SENSOR_FIELD_UNITS, *AI_SCORE_FIELDS)}
        yield from _format_line(f"factory_state{factory_tags}", readings, state.source_timestamp)
    if processed and (infra := processed.infra_state):
        counts = {name: getattr(infra, name) for name in _INFRA_COUNT_FIELDS}
        yield from _format_line(f"factory_infra{factory_tags}", counts, infra.source_timestamp)
        for node in infra.nodes:
            series = f"factory_node{factory_tags}{format_tags(node_id=node.node_id)}"
            usage = {name: getattr(node, name) for name in USAGE_FIELD_UNITS} | {
                "ready": int(node.ready)
            }
            yield from _format_line(series, usage, infra.source_timestamp)


def _format_line(
    series: str, values: dict[str, Number | None], iso_timestamp: str
) -> Iterator[str]:
    """Yield one line with the non-null `values` as float fields, or nothing if all are None."""
    if fields := ",".join(f"{name}={value}" for name, value in values.items() if value is not None):
        yield f"{series} {fields} {to_milliseconds(parse_time(iso_timestamp) or 0)}"
