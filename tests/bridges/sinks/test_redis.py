"""The room context sink against Redis and Valkey, with snapshots from the rule engine."""

import json

import pytest
from redis import Redis, RedisError

from bridges.sinks.redis import RedisRoomContextSink
from bridges.sinks.settings import RedisSettings
from domain.metrics import Range
from domain.settings.flows import FlowSettings
from domain.topics import Topic
from tests.bridges.sinks.support import (
    SPECIAL_STRINGS,
    deliver_records,
    get_sink_outage,
    make_unique_name,
    produce_records,
)
from tests.servers import RedisServer
from tests.support.polling import wait_until_async
from tests.topologies.rule_engine.harness import MONDAY, ROOM_ID, RuleEngineHarness
from tests.topologies.runtime.support import read_all_records, run_in_background
from topologies.runtime.sink_runner import run_sink


class RoomContextHarness:
    def __init__(self, url):
        prefix = f"{make_unique_name()}:"
        self.sink = RedisRoomContextSink(
            RedisSettings(url=url, context_prefix=prefix), FlowSettings()
        )
        self.reader = Redis.from_url(url, decode_responses=True)
        self.key = f"{prefix}{ROOM_ID}"
        self.room = RuleEngineHarness()

    def read_fields(self):
        return {name: json.loads(text) for name, text in self.reader.hgetall(self.key).items()}

    async def deliver_and_read_values(self):
        """Deliver the room's snapshots one by one, and read the hash."""
        while self.room.outputs.room_messages:
            await deliver_records(self.sink, self.room.outputs.room_messages.pop(0))
        return {name: field["value"] for name, field in self.read_fields().items()}


@pytest.fixture
def context(any_redis):
    context = RoomContextHarness(any_redis.url)
    with context.reader:
        yield context


async def test_hash_format_and_ttl(context):
    context.room.send_readings(0.25, co2=812)
    await context.deliver_and_read_values()

    entry = {"metric": "co2", "value": 812.0, "devEui": "a", "updatedAt": MONDAY + 0.25}
    assert context.read_fields() == {"co2": entry}
    assert 0 < context.reader.ttl(context.key) <= 65 * 60
    assert RedisSettings().context_prefix == "env:context:"


async def test_hash_outlives_current_reading_of_slow_sensor(context):
    async def deliver_and_read_ttl_minutes():
        await context.deliver_and_read_values()
        return context.reader.ttl(context.key) / 60

    context.room.send_readings(0, "slow", interval_seconds=86_400, temperature=-20)
    context.room.restart_stage()
    context.room.send_readings(60, "fast", co2=812)
    assert await deliver_and_read_ttl_minutes() > 71 * 60
    context.room.send_ticks(120, 2 * 3600)
    assert await deliver_and_read_ttl_minutes() > 71 * 60
    assert context.read_fields().keys() == {"temperature"}
    context.room.send_readings(2 * 3600 + 1, "fast", temperature=21)
    assert 0 < await deliver_and_read_ttl_minutes() <= 65


async def test_hash_outlives_current_reading_of_custom_state_metric(context):
    context.room = RuleEngineHarness(ranges={"valve": Range(0, 1)})
    context.room.send_readings(0, valve=1)
    await context.deliver_and_read_values()
    assert context.reader.ttl(context.key) > 47 * 3600


async def test_late_reading_does_not_replace_newer_value(context):
    context.room.send_readings(600, co2=900)
    context.room.send_readings(60, received_at=610, co2=400, humidity=40)
    context.room.send_readings(30, "b", received_at=620, co2=300)

    assert await context.deliver_and_read_values() == {"co2": 900, "humidity": 40}


async def test_readings_of_removed_and_stale_sensors_are_deleted(context):
    context.room.send_readings(0, "moved", co2=900)
    context.room.send_readings(0, "dead", humidity=40)
    context.room.send_sensor_removal(10, "moved")
    assert await context.deliver_and_read_values() == {"humidity": 40}

    context.room.send_ticks(60, 4200)
    assert await context.deliver_and_read_values() == {}


async def test_special_characters_are_stored_verbatim(context):
    names = [*SPECIAL_STRINGS, "a\r\nFLUSHALL\r\n"]
    metrics = [{"metric": name, "value": 1, "devEui": name, "updatedAt": 1} for name in names]

    await deliver_records(context.sink, {"roomId": ROOM_ID, "metrics": metrics})

    assert context.read_fields() == {entry["metric"]: entry for entry in metrics}


async def test_out_of_memory_error_is_retried_until_latest_snapshot_is_stored(client, start_server):
    context = RoomContextHarness(start_server(RedisServer({"maxmemory": 1})).url)
    context.room.send_series("co2", [500, 600, 700])
    await produce_records(client, Topic.ROOMS, *context.room.outputs.room_messages)

    with context.reader:
        async with run_in_background(run_sink(client, context.sink)):
            assert (
                "maxmemory"
                in (
                    await wait_until_async(lambda: get_sink_outage(client.monitor, context.sink))
                ).error
            )
            context.reader.config_set("maxmemory", 0)
            assert (await wait_until_async(context.read_fields))["co2"]["value"] == 700
    assert await read_all_records(client, Topic.ERRORS) == []


async def test_key_of_another_type_is_replaced_after_scripts_were_flushed(context):
    context.reader.set(context.key, "text")
    await context.sink.connect()
    context.reader.script_flush()
    metrics = [{"metric": "co2", "value": 1, "devEui": "a", "updatedAt": 1}]

    await context.sink.write(
        [context.sink.decode(json.dumps({"roomId": ROOM_ID, "metrics": metrics}))]
    )

    await context.sink.close()
    assert context.read_fields() == {"co2": metrics[0]}


async def test_permission_check_fails_without_the_evalsha_command(context, any_redis):
    user = make_unique_name()
    context.reader.acl_setuser(
        user, True, passwords="+x", categories=["+@all"], commands=["-evalsha"], keys=["*"]
    )
    sink = RoomContextHarness(f"redis://{user}:x@{any_redis.host}:{any_redis.port}").sink
    with pytest.raises(RedisError, match="no permissions to run the 'evalsha' command"):
        await sink.check_permissions()
    await sink.close()
    context.reader.acl_deluser(user)


async def test_permission_check_fails_for_a_read_only_user_and_writes_nothing(context, any_redis):
    user = make_unique_name()
    context.reader.acl_setuser(
        user, True, passwords="+x", categories=["+@all", "-@write"], keys=["*"]
    )
    read_only_sink = RoomContextHarness(f"redis://{user}:x@{any_redis.host}:{any_redis.port}").sink
    with pytest.raises(RedisError, match="no permissions to run the 'del' command"):
        await read_only_sink.check_permissions()
    await context.sink.check_permissions()
    assert context.reader.keys(f"{context.sink._settings.context_prefix}*") == []
    for sink in (read_only_sink, context.sink):
        await sink.close()
    context.reader.acl_deluser(user)
