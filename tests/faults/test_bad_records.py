"""An invalid record, a small message limit or a recreated topic affects nothing else."""

import json
import time

import pytest
from aiohttp import web
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from bridges.kafka.admin import open_admin_client
from domain.topics import Topic
from tests.faults.installation import (
    build_co2_site,
    build_dev_eui,
    list_open_alarm_rooms,
)
from tests.servers.web import serve_http
from tests.support.polling import wait_for_value, wait_until

NESTED, MILLISECONDS, BURST, SOURCE, OFFSET, UPLINKS = range(1, 7)
SITE = build_co2_site(range(1, 7))


@pytest.fixture(scope="module")
def telegram_texts():
    return []


@pytest.fixture(scope="module")
def installation(create_installation, enter_context, telegram_texts):
    async def accept_message(request):
        telegram_texts.append((await request.json()).get("text", ""))
        return web.json_response({"ok": True})

    installation = create_installation(SITE)
    installation.settings |= {
        "telegram_url": enter_context(serve_http(accept_message)),
        "telegram_token": "1:test",
        "telegram_chats": "-100",
        "telegram_per_minute": 6000,
    }
    return installation


@pytest.fixture(scope="module", autouse=True)
def worker(installation):
    worker = installation.create_worker().start()
    installation.write_co2([NESTED], 500, [0])
    installation.wait_until_drained()
    return worker


def write_alarm(installation, room_id, **fields):
    now = time.time()
    alarm = {
        "id": f"alarm-{room_id}",
        "type": "SENSOR_SILENT",
        "state": "open",
        "severity": "critical",  # has no grouping delay
        "title": f"Silent {room_id}",
        "room_id": room_id,
        "at": now,
        "opened_at": now,
    } | fields
    installation.write_records(Topic.ALARMS, [(None, json.dumps(alarm).encode(), ())])


def count_readings(installation, room_id):
    readings = installation.read_values(Topic.READINGS, dev_eui=build_dev_eui(room_id))
    return len({it["measured_at"] for it in readings})


def notify_alarms(installation, telegram_texts, room_ids, start_worker=lambda: None):
    """Write an alarm for each of `room_ids`, call `start_worker`, and wait for the messages."""

    def list_notified_rooms():
        text = "\n".join(telegram_texts)
        return [room_id for room_id in room_ids if f"Silent {room_id}" in text]

    for room_id in room_ids:
        write_alarm(installation, room_id)
    start_worker()
    wait_for_value(list_notified_rooms, list(room_ids))


def test_invalid_room_status_does_not_break_the_overview(installation, worker):
    def read_overview():
        status, overview = worker.send_request("/api/site/overview")
        return status, '"value": 777' in json.dumps(overview)

    installation.write_records(Topic.ROOM_STATUS, [(b"%d" % BURST, b"{not json", ())])
    installation.write_co2([NESTED], 777, [60])
    wait_for_value(read_overview, (200, True))


def test_deeply_nested_alarm_does_not_break_the_alarm_list(installation, worker):
    def read_alarm_types():
        status, alarms = worker.send_request(f"/api/site/alarms?roomId={NESTED}")
        return [alarm["type"] for alarm in alarms] if status == 200 else status

    write_alarm(installation, NESTED, trace=[json.loads('{"a":' * 300 + "1" + "}" * 300)])
    installation.write_co2([NESTED], 1500, [120])
    wait_for_value(read_alarm_types, ["COMFORT_LIMIT_EXCEEDED"])
    wait_until(lambda: installation.read_values(Topic.ERRORS, component="sink:alarm-history"))


def test_alarm_with_milliseconds_does_not_block_telegram(installation, telegram_texts):
    notify_alarms(installation, telegram_texts, [101])
    write_alarm(installation, MILLISECONDS, at=time.time() * 1000)
    notify_alarms(installation, telegram_texts, [102])


def test_unreadable_source_value_does_not_stop_ingest(installation, worker):
    assert worker.stop() == 0
    installation.write_records(Topic.SENSORS_TABLE, [(b"source/1", b"{not json", ())])
    installation.write_co2([SOURCE], 500, [0])
    worker.start(wait=False)
    wait_until(lambda: count_readings(installation, SOURCE), describe=worker.read_log)


def test_unreadable_stored_offset_does_not_stop_the_stages(installation, worker):
    worker.wait_until_ready()
    assert worker.stop() == 0
    installation.write_records(Topic.SENSORS_TABLE, [(b"@offset", b"{not json", ())])
    installation.write_co2([OFFSET], 500, [0])
    worker.start(wait=False)
    wait_until(lambda: count_readings(installation, OFFSET), describe=worker.read_log)
    assert "sensors-changelog[0]: skipped the undecodable key b'@offset'" in worker.read_log()


def test_recreated_uplinks_topic_is_read_from_its_start(installation, worker):
    worker.wait_until_ready()
    assert worker.stop() == 0
    installation.recreate_topics(Topic.UPLINKS)
    installation.write_co2([UPLINKS], 500, range(200, 648))
    worker.start()
    wait_for_value(lambda: count_readings(installation, UPLINKS), 448)


def test_recreated_alarms_topic_is_notified_from_its_start(installation, worker, telegram_texts):
    """The new topic has passed the consumers' committed offsets when they start."""
    notify_alarms(installation, telegram_texts, range(201, 204))
    assert worker.stop() == 0
    new_room_ids = range(301, 302 + len(installation.read_records(Topic.ALARMS)))
    installation.recreate_topics(Topic.ALARMS)
    notify_alarms(installation, telegram_texts, new_room_ids, worker.start)
    wait_until(lambda: set(new_room_ids) <= set(list_open_alarm_rooms(worker)))


def test_burst_above_the_message_limit_of_a_topic_is_split(installation):
    async def limit_message_size(client):
        config = {"max.message.bytes": "4096"}
        async with open_admin_client(client) as admin:
            name = client.qualify_name(Topic.READINGS)
            await admin.alter_configs([ConfigResource(ConfigResourceType.TOPIC, name, config)])

    installation.run_with_kafka(limit_message_size)
    installation.write_co2([BURST], 500, range(800, 1100))
    wait_for_value(lambda: count_readings(installation, BURST), 300)
