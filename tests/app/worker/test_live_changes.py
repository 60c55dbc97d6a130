"""Control store changes reach running workers without a restart."""

import itertools
import json
import time

from app.simulation.uplinks import build_uplink
from domain.topics import Topic
from tests.app.worker.sites import (
    DEV_EUI,
    build_co2_condition,
    build_linear_flow,
    build_one_room_site,
    is_subscribed,
)
from tests.app.worker.stack import WorkerStack, publish_messages
from tests.servers import MosquittoServer, PostgresServer
from tests.support.polling import wait_until

_frame_counter = itertools.count()


def publish_until_record(stack, broker, topic, predicate, value=1200):
    """Publish uplinks until a record in `topic` satisfies `predicate`, and return that record."""

    def publish_and_find_record():
        publish_messages(
            broker,
            [build_uplink(DEV_EUI, time.time(), {"co2": value}, counter=next(_frame_counter))],
        )
        records = (json.loads(record.value) for record in stack.read_records(topic))
        return next(filter(predicate, records), None)

    return wait_until(publish_and_find_record)


def wait_until_one_subscriber(building, workers):
    """Wait until exactly one of `workers` is subscribed to `building`, and return it."""
    wait_until(lambda: sum(is_subscribed(worker, building) for worker in workers) == 1)
    return next(worker for worker in workers if is_subscribed(worker, building))


def call_api(worker, path, body=None, method=None):
    status, response = worker.send_request(path, body, method)
    assert status < 300, response
    return response


def test_changes_reach_both_workers_and_broker_fails_over(tmp_path, kafka, broker, start_server):
    with WorkerStack(tmp_path, {}, kafka) as stack:
        workers = [stack.create_worker().start(wait=False) for _ in range(2)]
        for worker in workers:
            worker.wait_until_ready()
        first, second = workers

        settings = {"serverName": "main", "brokerUrl": broker.url, "topic": "application/#"}
        call_api(first, "/api/processing/mqtt", settings | {"buildingId": 1})
        wait_until_one_subscriber(1, workers)
        publish_until_record(
            stack, broker, Topic.READINGS, lambda record: record.get("room_id", 0) is None
        )
        wait_until(lambda: call_api(second, "/api/processing/sensors/buildings/1/unassigned"))

        assignment = {"devEui": DEV_EUI, "buildingId": 1, "roomId": 12}
        call_api(second, "/api/processing/sensors/rooms", [assignment], "PATCH")
        publish_until_record(stack, broker, Topic.ROOMS, lambda record: record["roomId"] == 12)

        call_api(
            first,
            "/api/rule/rooms/12/flows",
            build_linear_flow("Stuffy", build_co2_condition("THRESHOLD", threshold=1000)),
        )
        assert publish_until_record(stack, broker, Topic.ALERTS, bool)["alertTitle"] == "Stuffy"

        call_api(second, "/api/site/ranges/co2", {"min": 0, "max": 5000}, "PUT")
        assert publish_until_record(
            stack, broker, Topic.ANOMALIES, lambda record: record["status"] == "OUT_OF_RANGE", 6000
        )

        subscriber = wait_until_one_subscriber(1, workers)
        subscriber.kill()
        workers.remove(subscriber)
        publish_messages(broker, [build_uplink(DEV_EUI, time.time(), {"co2": 777})])
        wait_until(
            lambda: any(b"777.0" in record.value for record in stack.read_records(Topic.ROOMS))
        )
        alerts = [json.loads(record.value) for record in stack.read_records(Topic.ALERTS)]
        assert len({alert["eventId"] for alert in alerts if alert["alertTitle"] == "Stuffy"}) == 1

        second_broker = start_server(MosquittoServer())
        call_api(workers[0], "/api/processing/mqtt/building/1", None, "DELETE")
        call_api(
            workers[0],
            "/api/processing/mqtt",
            settings | {"buildingId": 2, "brokerUrl": second_broker.url},
        )
        wait_until(lambda: is_subscribed(workers[0], 2) and not is_subscribed(workers[0], 1))
        publish_messages(broker, [build_uplink(DEV_EUI, time.time(), {"co2": 888})])
        publish_until_record(
            stack, second_broker, Topic.READINGS, lambda record: record["source"] == 2, 999
        )
        assert not any(b'"co2":888' in record.value for record in stack.read_records(Topic.UPLINKS))


def test_processing_survives_store_outage_and_restart_preserves_edits(
    tmp_path, kafka, broker, start_server
):
    postgres = start_server(PostgresServer())
    with WorkerStack(tmp_path, build_one_room_site(broker), kafka) as stack:
        worker = stack.create_worker(store_url=postgres.create_database()).start()
        call_api(worker, "/api/site/rooms/12", {"name": "Renamed", "buildingId": 1}, "PUT")
        postgres.kill()
        assert worker.send_request("/api/rule/rooms/12/flows")[0] == 503
        assert (
            publish_until_record(stack, broker, Topic.ALERTS, bool, 1600)["alertType"]
            == "VENTILATION_RECOMMEND"
        )
        wait_until(lambda: worker.send_request("/health/ready")[1]["status"] == "degraded")

        postgres.start()
        wait_until(lambda: worker.send_request("/api/rule/rooms/12/flows")[0] == 200)
        assert worker.stop() == 0
        assert [room["name"] for room in call_api(worker.start(), "/api/site/rooms")] == ["Renamed"]
