"""Record factories and delivery helpers for sink tests."""

import uuid
from contextlib import asynccontextmanager

import msgspec

from domain.records.alarms import AlarmRecord
from domain.records.readings import AnomalyDocument, DeviceMetadata, SensorReadings

SENSOR = "a1b2c3d4e5f60001"
TIMESTAMP = 1_790_000_000.25
SPECIAL_STRINGS = ["a b,c=d", 'say "hi"', "it's; DROP", "back\\slash", "공기 센서", "#x", "<b>&"]
AIR_DEVICE = DeviceMetadata("air-1", "app-1", "campus", "p-1", "lab", "window")


def make_unique_name():
    return f"t{uuid.uuid4().hex[:10]}"


def make_readings(at=TIMESTAMP, *, room=12, device=AIR_DEVICE, extras=None, **values):
    return SensorReadings(SENSOR, room, device, at, at, 1, 0, 0, values, extras or {})


def make_anomaly(id="one", **changes):
    default_record = AnomalyDocument(id, "co2", 70000.0, SENSOR, "OUT_OF_RANGE", TIMESTAMP, 12)
    return msgspec.structs.replace(default_record, **changes)


def make_alarm(id="one", **changes):
    default_record = AlarmRecord(
        id, "SENSOR_SILENT", "open", TIMESTAMP, TIMESTAMP, "Silent", 12, SENSOR
    )
    return msgspec.structs.replace(default_record, **changes)


@asynccontextmanager
async def connect_sink(sink):
    try:
        await sink.connect()
        yield sink
    finally:
        await sink.close()


async def deliver_records(sink, *records):
    """Decode and write `records` once, as the sink runner does; return the rejected records."""
    decoded = [sink.decode(msgspec.json.encode(record)) for record in records]
    async with connect_sink(sink):
        return list(await sink.write([item for item in decoded if item is not None]))


async def produce_records(client, topic, *records):
    await client.publish(topic, 0, [(None, msgspec.json.encode(item), ()) for item in records])


def get_discard_count(monitor, sink, reason):
    labels = {"component": f"sink:{sink.name}", "reason": reason}
    return monitor.registry.get_sample_value("sitewatch_discards_total", labels) or 0


def get_sink_outage(monitor, sink):
    component = monitor.components.get(f"sink:{sink.name}")
    return component if component and not component.is_up else None
