"""The sensor registry sink and the alarm history sink."""

import time

import msgspec
import pytest
from sqlalchemy import event, update

from bridges.common.monitor import HealthMonitor
from bridges.control_store import schema
from bridges.control_store.alarm_sink import AlarmHistorySink
from bridges.control_store.alarms import AlarmQuery, find_alarms
from bridges.control_store.sensor_sink import SensorRegistrySink
from bridges.control_store.sensors import find_sensors
from domain.records.messages import ClockTick
from domain.records.readings import DeviceMetadata
from domain.site.snapshot import Site
from tests.app.api.harness import DEV_EUI, build_alarm, build_readings
from tests.bridges.control_store.sites import apply_document

SITE = Site()


def create_registry_sink(store, monitor=None, **options):
    return SensorRegistrySink(store, lambda: SITE, monitor or HealthMonitor(), **options)


def read_sensors(store, **filters):
    with store.begin_read() as db:
        return find_sensors(db, **filters)


def read_alarms(store):
    with store.begin_read() as db:
        return {alarm.id: alarm for alarm in find_alarms(db, AlarmQuery())}


async def test_sensor_is_registered_and_metadata_is_updated(store):
    sink = create_registry_sink(store)
    assert sink.decode(msgspec.json.encode(ClockTick(1.0))) is None
    await sink.write([sink.decode(msgspec.json.encode(build_readings(co2=800.0)))])
    [initial_row] = read_sensors(store, unassigned=True)
    assert (initial_row.dev_eui, initial_row.device_name, initial_row.metrics) == (
        DEV_EUI,
        "air-1",
        ["co2"],
    )

    apply_document(store, {"rooms": [{"id": 12, "sensors": [DEV_EUI]}]})
    await sink.write(
        [build_readings(at=2000.0, device=DeviceMetadata(name="new\0"), humidity=40.0)]
    )
    await sink.write([build_readings(at=1500.0, door=1.0)])
    await create_registry_sink(store).write(
        [build_readings(at=3000.0, device=DeviceMetadata(), co2=1.0)]
    )
    [updated_row] = read_sensors(store, room_id=12)
    assert (updated_row.device_name, updated_row.metrics) == ("new", ["co2", "humidity", "door"])
    assert updated_row.registered_at == initial_row.registered_at


async def test_unchanged_metadata_executes_no_query(store):
    sink, queries = create_registry_sink(store), []
    await sink.write([build_readings(co2=800.0)])
    event.listen(store.engine, "before_cursor_execute", lambda *args: queries.append(args[2]))
    await sink.write([build_readings(at=2000.0 + index, co2=900.0) for index in range(100)])
    assert queries == []


async def test_context_api_room_is_stored(store):
    await create_registry_sink(store, uses_context_api=True).write(
        [build_readings(room_id=7, co2=800.0)]
    )
    assert [row.dev_eui for row in read_sensors(store, room_id=7)] == [DEV_EUI]


async def test_unassigned_sensors_over_limit_are_discarded_and_counted(store):
    store.settings = store.settings.model_copy(update={"max_unassigned_sensors": 3})
    await create_registry_sink(store, monitor := HealthMonitor()).write(
        [build_readings(f"{index:016x}") for index in range(10)]
    )
    labels = {"component": "sink:sensor-registry", "reason": "too_many_unassigned_sensors"}
    assert len(read_sensors(store)) == 3
    assert monitor.registry.get_sample_value("sitewatch_discards_total", labels) == 7


async def test_duplicate_alarm_records_are_idempotent(store):
    sink = AlarmHistorySink(store)
    open_record, cleared_record = (
        build_alarm(title="a\0b", trace=[{"a": 1}]),
        build_alarm(at=2000.0, opened_at=1000.0),
    )
    await sink.write([open_record, open_record, cleared_record])
    stored_alarms = read_alarms(store)
    assert (stored_alarms["a"].title, stored_alarms["a"].cleared_at, stored_alarms["a"].trace) == (
        "ab",
        2000,
        [{"a": 1}],
    )
    await sink.write([open_record, build_alarm(at=3000.0, opened_at=1000.0)])
    assert read_alarms(store) == stored_alarms
    await sink.write([build_alarm("only-cleared", 20.0, opened_at=10.0)])
    assert read_alarms(store)["only-cleared"].state == "cleared"
    with pytest.raises(ValueError, match="64 bits"):
        sink.decode(msgspec.json.encode(build_alarm(room_id=2**63)))


async def test_retention_keeps_open_alarms(store):
    sink = AlarmHistorySink(store)
    await sink.write(
        [build_alarm("open"), *(build_alarm(name, 20.0, 10.0) for name in ("old", "recent"))]
    )
    with store.begin_write() as db:
        for name, days in (("open", 401), ("old", 401), ("recent", 399)):
            statement = update(schema.alarms).values(recorded_at=time.time() - days * 86_400)
            db.execute(statement.where(schema.alarms.c.id == name))
    await sink.write([build_alarm("new")])
    assert read_alarms(store).keys() == {"open", "recent", "new"}
