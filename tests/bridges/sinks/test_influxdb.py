"""Sinks against a real InfluxDB 1, and against a fake for the error responses of InfluxDB 2."""

import asyncio
import json
import time

import pytest
from aiohttp import web

from bridges.sinks.influx_writer import InfluxError
from bridges.sinks.influxdb import InfluxAnomalySink, InfluxReadingSink
from bridges.sinks.settings import InfluxSettings
from domain.records.messages import ClockTick
from domain.records.readings import DeviceMetadata
from domain.topics import Topic
from tests.bridges.sinks.support import (
    SENSOR,
    SPECIAL_STRINGS,
    TIMESTAMP,
    deliver_records,
    get_sink_outage,
    make_anomaly,
    make_readings,
    produce_records,
)
from tests.servers import InfluxDBServer
from tests.servers.web import serve_http
from tests.support.polling import wait_until_async
from tests.topologies.runtime.support import read_all_records, run_in_background
from topologies.runtime.sink_runner import run_sink


@pytest.fixture
def settings(influxdb):
    return InfluxSettings(url=influxdb.url, token=influxdb.token, bucket=influxdb.create_bucket())


def query_points(influxdb, settings, measurement="sensor_telemetry"):
    rows = influxdb.query(settings.bucket, f"SELECT * FROM {measurement}", epoch="ms")
    return [{name: value for name, value in row.items() if value is not None} for row in rows]


async def test_point_format_and_idempotent_write(influxdb, settings):
    for _ in range(2):
        assert (
            await deliver_records(
                InfluxReadingSink(settings), make_readings(co2=812.0), ClockTick(TIMESTAMP)
            )
            == []
        )

    assert query_points(influxdb, settings) == [
        {
            "time": 1790000000250,
            "application_id": "app-1",
            "dev_eui": SENSOR,
            "device_name": "air-1",
            "location": "lab",
            "metric": "co2",
            "room_id": "12",
            "value": 812,
        }
    ]
    (field,) = influxdb.query(settings.bucket, "SHOW FIELD KEYS FROM sensor_telemetry")
    assert field == {"fieldKey": "value", "fieldType": "float"}


async def test_extra_metrics_and_sensors_without_room_are_stored(influxdb, settings):
    untagged_readings = make_readings(
        room=None, device=DeviceMetadata(name=""), infrared=1e-07, extras={"pm25": -1e22}
    )
    await deliver_records(InfluxReadingSink(settings), untagged_readings, make_readings())

    rows = query_points(influxdb, settings)
    assert {row["metric"]: row["value"] for row in rows} == {"infrared": 1e-07, "pm25": -1e22}
    assert {name for row in rows for name in row} == {"time", "dev_eui", "metric", "value"}


async def test_tag_values_are_escaped(influxdb, settings):
    expected_tags = {text: text for text in SPECIAL_STRINGS} | {
        "x value=1 1\nforged value=2": "x value=1 1 forged value=2",
        "end\\": "end\N{FULLWIDTH REVERSE SOLIDUS}",
        "a\\,room_id=7": "a\N{FULLWIDTH REVERSE SOLIDUS},room_id=7",
        "가" * 70_000: "가" * 256,
    }
    records = [
        make_readings(TIMESTAMP + n, device=DeviceMetadata(name=text), extras={text: 1.0})
        for n, text in enumerate(expected_tags)
    ]
    assert await deliver_records(InfluxReadingSink(settings), *records) == []

    rows = [(r["device_name"], r["metric"], r["room_id"]) for r in query_points(influxdb, settings)]
    assert rows == [(text, text, "12") for text in expected_tags.values()]
    measurements = [row["name"] for row in influxdb.query(settings.bucket, "SHOW MEASUREMENTS")]
    assert measurements == ["sensor_telemetry", "sitewatch_rooms", "sitewatch_sensors"]


async def test_no_rule_defined_anomaly_is_skipped(influxdb, settings):
    await deliver_records(
        InfluxAnomalySink(settings), make_anomaly(), make_anomaly(status="NO_RULE_DEFINED")
    )

    (point,) = query_points(influxdb, settings, "sensor_anomaly")
    assert (point["status"], point["metric"], point["value"]) == ("OUT_OF_RANGE", "co2", 70000)


async def test_retention_error_rejects_only_expired_points(influxdb, settings):
    bucket, now = settings.bucket, time.time()
    influxdb.query(
        bucket, f"ALTER RETENTION POLICY autogen ON {bucket} DURATION 2h SHARD DURATION 1h"
    )
    expired_indexes = {3, 4, 17}
    records = [
        make_readings(now - n - 86400 * (n in expired_indexes), co2=float(n), door=0.0)
        for n in range(20)
    ]

    rejected_records = await deliver_records(InfluxReadingSink(settings), *records)

    assert {rejected_record.batch_index for rejected_record in rejected_records} == expired_indexes
    assert "retention" in rejected_records[0].reason
    assert len(query_points(influxdb, settings)) == 2 * 17


async def test_outage_loses_no_points_and_rejected_point_does_not_block(client, start_server):
    server = start_server(InfluxDBServer({"http.max-body-size": 2000}))
    settings = InfluxSettings(url=server.url, bucket="late")
    sink = InfluxReadingSink(settings)
    too_large = make_readings(TIMESTAMP - 1, extras={f"key{n}": 1.0 for n in range(60)})
    records = [make_readings(TIMESTAMP + n, co2=float(n)) for n in range(60)]

    async def wait_for_point_count(count):
        await wait_until_async(lambda: len(query_points(server, settings)) == count)

    async with run_in_background(run_sink(client, sink)):
        await produce_records(client, Topic.READINGS, *records[:15], too_large, *records[15:30])
        assert (
            "not found"
            in (await wait_until_async(lambda: get_sink_outage(client.monitor, sink))).error
        )
        server.create_bucket("late")
        await wait_for_point_count(30)
        (error,) = await wait_until_async(lambda: read_all_records(client, Topic.ERRORS))

        await asyncio.to_thread(server.kill)
        await produce_records(client, Topic.READINGS, *records[30:])
        await wait_until_async(lambda: get_sink_outage(client.monitor, sink))
        await asyncio.to_thread(server.start)
        await wait_for_point_count(60)

    assert "key59" in json.loads(error.value)["record"]
    assert len(await read_all_records(client, Topic.ERRORS)) == 1


def serve_fake_influxdb(status, message):
    """Serve an InfluxDB 2 that answers each non-empty write with `status` and `message`."""

    async def handle(request):
        if not (await request.read()).strip():
            return web.json_response({"message": "writing requires points"}, status=400)
        return web.json_response({"message": message}, status=status)

    return serve_http(handle)


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (200, "a proxy's login page"),
        (400, "Please provide either orgID or org"),
        (400, "retention policy not found: weekly"),
        (401, "unauthorized access"),
        (403, "insufficient permissions for write"),
        (404, 'bucket "sitewatch" not found'),
        (429, "over quota"),
        (500, "partial write: engine is closed"),
        (503, "unavailable"),
    ],
)
async def test_configuration_and_server_errors_are_retriable(status, message):
    async with serve_fake_influxdb(status, message) as url:
        with pytest.raises((InfluxError, ConnectionError)):
            await deliver_records(
                InfluxReadingSink(InfluxSettings(url=url)), make_readings(co2=1.0)
            )


@pytest.mark.parametrize(
    ("status", "message"),
    [(400, "unable to parse 'x'"), (413, "too large"), (422, "field type conflict dropped=1")],
)
async def test_point_errors_reject_the_record(status, message):
    async with serve_fake_influxdb(status, message) as url:
        (rejected_record,) = await deliver_records(
            InfluxReadingSink(InfluxSettings(url=url)), make_readings(co2=1.0)
        )
    assert rejected_record.reason == f"HTTP {status}: {message}"


@pytest.mark.parametrize("suffix", ["", " for database: 1a2b for retention policy: autogen"])
async def test_wholly_expired_batch_is_rejected_in_one_request(suffix):
    bodies = []

    async def handle(request):
        if "sensor_telemetry" not in (body := await request.text()):
            return web.Response(status=204)
        bodies.append(body)
        message = f"partial write: points beyond retention policy dropped={len(body.splitlines())}"
        return web.json_response({"message": message + suffix}, status=422)

    async with serve_http(handle) as url:
        sink = InfluxReadingSink(InfluxSettings(url=url))
        rejected_records = await deliver_records(sink, *[make_readings(co2=1.0)] * 100)
    assert (len(rejected_records), len(bodies)) == (100, 1)
