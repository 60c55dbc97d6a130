"""An alarm that cannot be stored or returned is rejected alone."""

import json

import msgspec
import pytest

from bridges.control_store.alarm_sink import AlarmHistorySink
from bridges.control_store.alarms import list_open_alarms
from domain.records.alarms import AlarmRecord

NOW = 1_800_000_000


def build_alarm(alarm_id, at=NOW, **fields):
    return AlarmRecord(alarm_id, "SENSOR_SILENT", "open", at, NOW, "title", **fields)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"at": NOW * 1000}, "not in Unix seconds"),
        ({"trace": [json.loads('{"a":' * 300 + "1" + "}" * 300)]}, "nested more than 32"),
    ],
)
def test_alarm_that_the_api_cannot_return_is_rejected(store, fields, cause):
    with pytest.raises(ValueError, match=cause):
        AlarmHistorySink(store).decode(msgspec.json.encode(build_alarm("a", **fields)))


async def test_value_that_the_database_refuses_does_not_block_the_batch(store):
    alarms = [build_alarm("a"), build_alarm("nul\0"), build_alarm("c")]
    rejected_indexes = [index for index, _ in await AlarmHistorySink(store).write(alarms)]
    assert rejected_indexes == ([1] if store.engine.name == "postgresql" else [])
    with store.begin_read() as db:
        assert {"a", "c"} <= {alarm["id"] for alarm in list_open_alarms(db)}
