import json

import pytest
from obstore.exceptions import BaseError
from pydantic import ValidationError

from app.settings import AppSettings
from app.simulation.factory import build_factory_state, build_image_snapshot
from app.worker.sink_registry import build_factory_sinks
from bridges.common.aws_settings import DynamoSettings, ObjectSettings
from bridges.sinks.factory_influxdb import FactoryInfluxSink
from bridges.sinks.factory_objects import FactoryObjectSink
from bridges.sinks.settings import InfluxSettings
from tests.topologies.factory.support import (
    FACTORY_ID,
    START_TIME,
    FactoryHarness,
    deliver_events,
    get_aws_settings,
    get_recent_start,
)

DAY = "yyyy=2026/mm=06/dd=01"
HOUR = f"{DAY}/hh=10"


@pytest.fixture
def harness():
    return FactoryHarness()


@pytest.fixture(params=["directory", pytest.param("s3", marks=pytest.mark.server)])
def write_archive(request, tmp_path):
    """Return a function that writes events twice and reads all objects back without obstore."""
    if request.param == "directory":
        root = tmp_path / "objects"
        settings = ObjectSettings(folder=root)

        def read_objects():
            files = [path for path in root.rglob("*") if path.is_file()]
            return {path.relative_to(root).as_posix(): path.read_bytes() for path in files}
    else:
        s3 = request.getfixturevalue("s3")
        settings, client = (
            ObjectSettings(bucket=s3.create_bucket(), **get_aws_settings(s3)),
            s3.create_client(),
        )

        def read_objects():
            keys = [
                entry["Key"] for entry in client.list_objects_v2(Bucket=settings.bucket)["Contents"]
            ]
            return {
                key: client.get_object(Bucket=settings.bucket, Key=key)["Body"].read()
                for key in keys
            }

    async def write_events(events):
        for _ in range(2):
            await deliver_events(FactoryObjectSink(settings), events)
        return read_objects()

    return write_events


async def test_archive_objects_have_expected_keys_and_bodies(write_archive, harness):
    fire_message = build_factory_state(FACTORY_ID, START_TIME + 3, fire=1.0)
    harness.send_infra_state(0)
    harness.send_message(fire_message, 3.5)
    harness.send_message(build_image_snapshot(FACTORY_ID, START_TIME + 4), 4)
    harness.send_message((fire_message[0], b"\xff not JSON"), 5)
    harness.send_custom_message(
        "factory_state", 6, source_timestamp="2026-06-01T18:59:59+09:00", message_id="late"
    )
    harness.advance_to(300)
    objects = await write_archive(harness.outputs.factory_events)

    def decode_object(key):
        return json.loads(objects[key])

    name = "factory-a:factory_state:w1:2026-06-01T10:00:03Z"
    assert objects[f"raw/factory-a/factory_state/{DAY}/{name}.json"] == fire_message[1]
    assert b"\xff not JSON" in objects.values()
    state = decode_object(f"processed/factory-a/factory_state/{HOUR}/{name}.json")
    assert state | {"data": None} == {
        "source_message_id": name,
        "factory_id": FACTORY_ID,
        "source_timestamp": "2026-06-01T10:00:03Z",
        "processed_at": "2026-06-01T10:00:03.500Z",
        "data": None,
    }
    assert (state["data"]["fire_score"], len(state["data"])) == (1, 10)
    scored = decode_object(f"processed/factory-a/risk_score/{HOUR}/{name}.json")
    assert (scored["risk"]["score"], scored["pipeline_status"]["status"]) == (49, "normal")
    assert "calculated_at" not in scored["risk"]
    assert (
        decode_object(f"processed/factory-a/risk_score/{DAY}/hh=09/late.json")["risk"]["score"]
        == 100
    )
    name = "factory-a:infra_state:cluster:2026-06-01T10:00:00Z"
    assert "pipeline_status" in decode_object(f"processed/factory-a/infra_state/{HOUR}/{name}.json")
    name = "factory-a:image_snapshot:w1:2026-06-01T10:00:04Z"
    assert decode_object(f"processed/factory-a/image_snapshot/{HOUR}/{name}.json")["data"][
        "size_bytes"
    ]
    updated_at = "2026-06-01T10:05:00.000Z"
    snapshot = decode_object(f"processed/factory-a/state_snapshot/{HOUR}/{updated_at}.json")
    assert snapshot == harness.latest | {"sk": f"HISTORY#STATE#{updated_at}"}
    graph = decode_object(f"processed_agg/factory-a/metrics_5m/{HOUR}/mm=00.json")
    assert graph["dynamodb_sk"] == "GRAPH#5M#2026-06-01T10:00:00Z"
    assert not {"pk", "sk", "ttl"} & graph.keys()
    assert len(objects) == 5 + 6 + 9 + 2  # raw, processed, snapshots, graphs


async def test_special_characters_in_valid_ids_are_preserved(write_archive):
    harness, names = FactoryHarness(factory_id="공장-1"), ["a b#1?x=%2F*", "온도 {1}", "x" * 200]
    for second, name in enumerate(names):
        harness.send_custom_message("factory_state", second, message_id=name)
    objects = await write_archive(harness.outputs.factory_events)
    assert {f"raw/공장-1/factory_state/{DAY}/{name}.json" for name in names} <= objects.keys()


async def test_wrong_s3_key_fails_to_connect(s3, tmp_path):
    credentials = get_aws_settings(s3) | {"secret_key": "wrong-secret"}
    with pytest.raises(BaseError, match="403") as failure:
        await FactoryObjectSink(ObjectSettings(bucket=s3.create_bucket(), **credentials)).connect()
    assert "wrong-secret" not in str(failure.value)


async def test_influxdb_points_use_source_timestamps(influxdb):
    harness, bucket = FactoryHarness(start=get_recent_start()), influxdb.create_bucket()
    node = {"node_id": "w 1,x=\n", "ready": True, "cpu_usage_percent": 12}
    harness.send_custom_message("infra_state", 0, {"nodes": [node]})
    harness.send_factory_state(3, temperature=35, pressure=None)
    harness.send_factory_state(6, temperature=35.5)
    harness.send_custom_message("factory_state", 9, {})
    settings = InfluxSettings(
        url=influxdb.url, token=influxdb.token, org=influxdb.org, bucket=bucket
    )
    for _ in range(2):
        await deliver_events(FactoryInfluxSink(settings), harness.outputs.factory_events)

    def query_column(name, measurement):
        return [row[name] for row in influxdb.query(bucket, f"SELECT * FROM {measurement}")]

    assert query_column("score", "factory_risk") == [84, 95, 94.17, 84]
    assert query_column("temperature_celsius", "factory_state") == [35, 35.5]
    assert query_column("pressure_hpa", "factory_state") == [None, 1010]
    assert query_column("node_id", "factory_node") == ["w 1,x= "]


def test_only_configured_sinks_are_built():
    def get_sink_names(**sections):
        return [sink.name for sink in build_factory_sinks(AppSettings(**sections))]

    assert get_sink_names() == ["factory-read-model"]
    assert get_sink_names(
        objects={"folder": "archive"}, influxdb={"url": "http://127.0.0.1:8086"}
    ) == [
        "factory-read-model",
        "factory-objects",
        "factory-influxdb",
    ]


@pytest.mark.parametrize(
    ("section", "values", "expected_error"),
    [
        (DynamoSettings, {"table": "items", "url": "http://127.0.0.1:8000"}, "requires ACCESS_KEY"),
        (DynamoSettings, {"access_key": "a", "secret_key": "b"}, "TABLE is missing"),
        (ObjectSettings, {"access_key": "a", "secret_key": "b"}, "BUCKET is missing"),
        (ObjectSettings, {"bucket": "archive", "folder": "here"}, "not both"),
    ],
)
def test_incomplete_or_conflicting_settings_are_rejected(section, values, expected_error):
    with pytest.raises(ValidationError, match=expected_error):
        section(**values)
