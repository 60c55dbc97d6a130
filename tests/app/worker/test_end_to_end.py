"""From Mosquitto through `faust -A app worker` to every sink, all on real servers."""

import csv
import json
import subprocess
import sys
import time
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

from app.simulation.uplinks import ENVELOPE_FORMATS, build_uplink
from domain.topics import Topic
from tests.app.worker.process import build_environment
from tests.app.worker.sites import DEV_EUI, build_one_room_site, start_subscribed_worker
from tests.app.worker.stack import MqttPublisher, publish_messages
from tests.support.polling import wait_until

SITEWATCH = Path(sys.executable).with_name("sitewatch")
SPECIAL_CHARACTER_NAME = '본관 204, "창가" A=1\nB'


def replay_alerts(stack, messages):
    lines = (json.dumps({"topic": topic, "payload": body.decode()}) for topic, body in messages)
    output = subprocess.run(
        [SITEWATCH, "replay", "-", "--config", stack.site_file, "--format", "jsonl"],
        input="\n".join(lines),
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    results = map(json.loads, output.splitlines())
    return index_by_event_id(result["event"] for result in results if result["kind"] == "alert")


def index_by_event_id(alerts):
    return {alert["eventId"]: alert for alert in alerts}


def wait_until_processed(stack, worker, uplink_count):
    wait_until(
        lambda: len(stack.read_records(Topic.UPLINKS)) >= uplink_count, describe=worker.read_log
    )
    wait_until(lambda: stack.is_drained(worker), describe=worker.get_health)


def test_office_recording_reaches_every_sink(full_stack, broker, office_recording):
    with office_recording.open() as file:
        rows = list(csv.reader(file))[1:]
    timestamps = [datetime.fromisoformat(row[1]).replace(tzinfo=UTC).timestamp() for row in rows]
    offset_seconds = int(time.time()) - 60 - timestamps[-1]
    metrics = ("temperature", "humidity", "illumination", "co2")
    readings = {
        timestamp + offset_seconds: dict(zip(metrics, map(float, row[2:6]), strict=True))
        for timestamp, row in zip(timestamps, rows, strict=True)
    }
    messages = [
        build_uplink(
            DEV_EUI, timestamp, values, counter=index, name="air-1", tags={"location": "lab"}
        )
        for index, (timestamp, values) in enumerate(readings.items())
    ]
    # Two minutes of direct sunlight in the recording exceed this test's illumination range.
    out_of_range_times = {
        timestamp for timestamp, values in readings.items() if values["illumination"] > 1400
    }

    with full_stack(
        build_one_room_site(broker, ranges={"illumination": {"min": 0, "max": 1400}})
    ) as stack:
        worker = start_subscribed_worker(stack.create_worker())
        publish_messages(broker, messages)
        wait_until_processed(stack, worker, len(messages))

        points = stack.query_influxdb("SELECT * FROM sensor_telemetry WHERE metric = 'co2'")
        assert {point["time"] / 1000: point["value"] for point in points} == {
            timestamp: values["co2"] for timestamp, values in readings.items()
        }
        tags = {"dev_eui": DEV_EUI, "room_id": "12", "device_name": "air-1", "location": "lab"}
        assert tags.items() <= points[0].items()
        (illumination,) = stack.query_influxdb(
            "SELECT count(value) FROM sensor_telemetry WHERE metric = 'illumination'"
        )
        assert illumination["count"] == len(readings) - len(out_of_range_times)

        documents = list(stack.read_documents().values())
        assert {
            datetime.fromisoformat(document["detectedAt"]).timestamp() for document in documents
        } == out_of_range_times
        assert out_of_range_times
        expected_fields = {"measurement": "illumination", "devEui": DEV_EUI, "roomId": 12}
        assert (expected_fields | {"status": "OUT_OF_RANGE"}).items() <= documents[0].items()

        last_timestamp, last_values = max(readings.items())
        assert stack.read_room_context(12) == {
            metric: {
                "metric": metric,
                "value": value,
                "devEui": DEV_EUI,
                "updatedAt": last_timestamp,
            }
            for metric, value in last_values.items()
        }

        sensor_messages = stack.read_messages("sensors")
        assert [message["measuredAt"] for message in sensor_messages] == list(readings)
        newest = sensor_messages[-1]
        assert {entry["metric"]: entry["value"] for entry in newest["metrics"]} == last_values
        assert {
            entry["measurement"]: entry["value"] for entry in newest["sensorDataList"]
        } == last_values
        assert (newest["roomId"], newest["device"]["devEui"]) == (12, DEV_EUI)

        assert index_by_event_id(stack.read_messages("urgent", "digest")) == replay_alerts(
            stack, messages
        )
        assert {alert["alertType"] for alert in stack.read_messages("digest")} == {
            "VENTILATION_RECOMMEND"
        }
        assert {alert["alertType"] for alert in stack.read_messages("urgent")} == {
            "COMFORT_LIMIT_EXCEEDED"
        }
        assert worker.stop() == 0
        assert "Traceback" not in worker.read_log()


def test_invalid_messages_do_not_affect_valid_ones(full_stack, broker):
    now = int(time.time())
    topic, valid_payload = build_uplink(DEV_EUI, now - 9, {"co2": 601}, name=SPECIAL_CHARACTER_NAME)
    _, nan_payload = build_uplink(DEV_EUI, now - 8, {"co2": 602, "temperature": 123456})
    messages = [
        (topic, valid_payload[:80]),
        (topic, valid_payload),
        (topic, b"[" * 2_000_000),
        (topic, nan_payload.replace(b"123456", b"NaN")),
        (topic, b"\xff\x00"),
        *(
            build_uplink(
                DEV_EUI, now - 7 + index, {"co2": 603 + index}, counter=index, envelope=envelope
            )
            for index, envelope in enumerate(ENVELOPE_FORMATS)
        ),
    ]
    minimal_payload = json.dumps({"deviceInfo": {"devEui": DEV_EUI}, "object": {"co2": 607}})

    with full_stack(build_one_room_site(broker)) as stack:
        worker = start_subscribed_worker(stack.create_worker())
        publish_messages(broker, messages)
        address = ["-h", broker.host, "-p", str(broker.port)]
        subprocess.run(
            [broker.mosquitto_pub, *address, "-t", topic, "-m", minimal_payload], check=True
        )
        wait_until_processed(stack, worker, len(messages))

        points = stack.query_influxdb(
            "SELECT * FROM sensor_telemetry WHERE metric != 'rssi' AND metric != 'snr'"
        )
        assert [(point["metric"], point["value"]) for point in points] == [
            ("co2", value) for value in range(601, 608)
        ]
        assert points[0]["device_name"] == SPECIAL_CHARACTER_NAME.replace("\n", " ")
        assert stack.read_messages("sensors")[0]["device"]["deviceName"] == SPECIAL_CHARACTER_NAME

        def run_cli(*arguments):
            return subprocess.run(
                [SITEWATCH, *arguments],
                env=build_environment(stack.settings),
                cwd=stack.directory,
                capture_output=True,
                text=True,
                check=True,
            ).stdout.splitlines()

        dead_letters = [
            json.loads(line) for line in run_cli("dead-letters", "list", "--format", "jsonl")
        ]
        assert Counter(dead_letter["reason"] for dead_letter in dead_letters) == {
            "invalid_json": 2,
            "too_large": 1,
        }
        truncated = next(
            dead_letter
            for dead_letter in dead_letters
            if dead_letter["payload"] == valid_payload[:80].decode()
        )
        assert truncated["topic"] == topic
        assert {
            dead_letter["id"] for dead_letter in worker.send_request("/api/site/dead-letters")[1]
        } == {dead_letter["id"] for dead_letter in dead_letters}
        assert run_cli("dead-letters", "resend", truncated["id"]) == ["Sent 1 again."]
        wait_until(lambda: len(stack.read_records(Topic.DEAD_LETTERS)) == 4)

        tail = run_cli("tail", "readings", "--room", "12", "-n", "2", "--no-follow")
        assert [json.loads(line)["value"]["values"]["co2"] for line in tail] == [606, 607]
        tail = run_cli("tail", "uplinks", "--room", "12", "--from-beginning", "--no-follow")
        assert len(tail) == 7
        assert run_cli("tail", "readings", "--sensor", "00" * 8, "--no-follow") == []


def test_sigkill_causes_no_loss_or_double_counting(full_stack, broker):
    start = int(time.time()) - 4000 * 60
    # Two out-of-range readings per hour are below the alert threshold, unless a duplicate counts.
    values = [
        65535 if index % 30 == 0 or 2000 < index < 2004 else 600 + index % 900
        for index in range(4000)
    ]
    messages = [
        build_uplink(DEV_EUI, start + 60 * index, {"co2": value}, counter=index)
        for index, value in enumerate(values)
    ]

    with full_stack(build_one_room_site(broker)) as stack:
        # A long checkpoint interval leaves many records uncommitted when the worker is killed.
        worker = start_subscribed_worker(stack.create_worker(kafka_checkpoint_seconds=3))
        publisher = MqttPublisher(broker)
        for first, last in ((0, 1500), (1500, 3000)):
            for message in messages[first:last]:
                publisher.publish(*message)
            wait_until(lambda: worker.get_health()["records"].get("ingest", 0) > 500)
            worker.kill()
            start_subscribed_worker(worker)
        for message in messages[3000:]:
            publisher.publish(*message)
        publisher.close()
        wait_until(
            lambda: stack.read_room_context(12).get("co2", {}).get("updatedAt") == start + 60 * 3999
        )
        wait_until_processed(stack, worker, len(messages))

        points = stack.query_influxdb("SELECT value FROM sensor_telemetry WHERE metric = 'co2'")
        assert [point["value"] for point in points] == [value for value in values if value < 65535]
        out_of_range = [
            document
            for document in stack.read_documents().values()
            if document["status"] == "OUT_OF_RANGE"
        ]
        assert len(out_of_range) == values.count(65535)
        alerts = index_by_event_id(stack.read_messages("urgent", "digest"))
        assert alerts == replay_alerts(stack, messages)
        assert Counter(alert["alertType"] for alert in alerts.values())["SENSOR_ANOMALY"] == 1
