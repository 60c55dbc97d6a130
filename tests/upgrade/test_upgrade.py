"""The current code takes over the Kafka topics, MQTT session and control store of the release."""

import time
from collections import Counter

from app.simulation.uplinks import build_uplink
from domain.topics import Topic
from tests.app.worker.sites import build_co2_condition, build_linear_flow, start_subscribed_worker
from tests.app.worker.stack import WorkerStack, publish_messages
from tests.servers import MosquittoServer
from tests.support.polling import wait_until
from tests.support.receivers import HttpReceiver

DEV_EUI = "a1b2c3d4e5f60001"
MINUTE_COUNT = 40
HIGH_CO2_MINUTES = range(30)
OUT_OF_RANGE_TEMPERATURE_MINUTES = range(18)
OUT_OF_RANGE_HUMIDITY_MINUTES = (12, 13, 14)


def build_site(broker):
    flows = [
        build_linear_flow("High", build_co2_condition("THRESHOLD", threshold=1000), cooldown=3600),
        build_linear_flow(
            "Sustained",
            build_co2_condition("DURATION", threshold=1000, durationSec=1200),
            cooldown=3600,
        ),
    ]
    return {
        "brokers": [{"buildingId": 1, "brokerUrl": broker.url}],
        "rooms": [{"id": 12, "name": "Lab", "buildingId": 1, "sensors": [DEV_EUI]}],
        "flows": [flow | {"rooms": [12]} for flow in flows],
    }


def build_values(minute):
    return {
        "co2": (1200 if minute in HIGH_CO2_MINUTES else 900) + minute,
        "temperature": 200 if minute in OUT_OF_RANGE_TEMPERATURE_MINUTES else 21 + minute / 100,
        "humidity": 150 if minute in OUT_OF_RANGE_HUMIDITY_MINUTES else 40 + minute / 10,
    }


def count_uplinks(stack):
    return sum(b'"readings"' in record.value for record in stack.read_records(Topic.READINGS))


def list_alarms(worker):
    return worker.send_request("/api/site/alarms")[1]


def test_upgrade_keeps_alarms_cooldowns_windows_and_sink_backlog(
    tmp_path, release_directory, start_server, kafka, influxdb, rabbitmq
):
    broker = start_server(MosquittoServer())
    start_time = int(time.time()) - 60 * (MINUTE_COUNT + 1)
    uplinks = [
        build_uplink(DEV_EUI, start_time + 60 * minute, build_values(minute), counter=minute)
        for minute in range(MINUTE_COUNT)
    ]
    with (
        HttpReceiver() as http,
        WorkerStack(tmp_path, build_site(broker), kafka, influxdb, rabbitmq=rabbitmq) as stack,
    ):
        stack.settings |= {"webhook_url": f"http://{http.address}/hook", "webhook_secret": "key"}
        # The release opens two alarms, and starts their cooldowns and the DURATION window.
        release = start_subscribed_worker(stack.create_worker(source_directory=release_directory))
        publish_messages(broker, uplinks[:1])
        wait_until(lambda: http.requests)
        http.status = 503  # the second alarm waits for the webhook
        publish_messages(broker, uplinks[1:8])
        wait_until(lambda: count_uplinks(stack) == 8 and stack.is_drained(release))
        release_alarm_ids = {alarm["id"] for alarm in list_alarms(release)}
        assert len(release_alarm_ids) == 2
        wait_until(lambda: http.refused_count and len(http.requests) == 1)
        assert release.stop() == 0

        # Without the sinks role it leaves a backlog, and two out-of-range humidity readings.
        release = start_subscribed_worker(
            stack.create_worker(source_directory=release_directory, roles="api,bridge,agents")
        )
        publish_messages(broker, uplinks[8:14])
        wait_until(lambda: count_uplinks(stack) == 14, describe=release.read_log)
        assert release.stop() == 0

        # These wait in the MQTT session. The first is a duplicate.
        publish_messages(broker, uplinks[13:18])
        http.status = 200
        worker = start_subscribed_worker(stack.create_worker())
        publish_messages(broker, uplinks[18:])
        wait_until(lambda: count_uplinks(stack) >= MINUTE_COUNT, describe=worker.read_log)
        wait_until(lambda: stack.is_drained(worker), describe=worker.get_health)

        points = stack.query_influxdb("SELECT value FROM sensor_telemetry WHERE metric = 'co2'")
        assert [point["value"] for point in points] == [
            build_values(minute)["co2"] for minute in range(MINUTE_COUNT)
        ]
        assert len(stack.read_messages("sensors")) == count_uplinks(stack) == MINUTE_COUNT

        alerts = [it for it in stack.read_messages("urgent") if "alertType" in it]
        assert Counter(alert["alertTitle"] for alert in alerts if alert.get("flowId")) == {
            "High": 1,
            "Sustained": 1,
        }
        assert sum(alert["alertType"] == "SENSOR_ANOMALY" for alert in alerts) == 2

        alarms = list_alarms(worker)
        assert [alarm["state"] for alarm in alarms] == ["cleared"] * 4
        assert release_alarm_ids < {alarm["id"] for alarm in alarms}
        wait_until(lambda: len(http.requests) >= 2 * len(alarms), describe=worker.read_log)
        assert sorted(http.get_delivery_ids("/hook")) == sorted(
            f"{alarm['id']}:{state}" for alarm in alarms for state in ("open", "cleared")
        )
        wait_until(lambda: len(stack.read_messages("alarms")) >= 2 * len(alarms))
        transitions = Counter((it["id"], it["state"]) for it in stack.read_messages("alarms"))
        assert transitions == {
            (alarm["id"], state): 1 for alarm in alarms for state in ("open", "cleared")
        }
