"""The decoding of a sink's batch."""

from types import SimpleNamespace

import pytest

from topologies.runtime.sink_batch import decode_batch

RECORDS = [(b"a", b"1"), (b"b", b"2"), (None, b"3"), (b"a", b"4"), (None, b"5"), (b"b", b"bad")]


@pytest.mark.parametrize(
    ("keep_last_per_key", "expected"), [(False, [1, 2, 3, 4, 5]), (True, [2, 3, 4, 5])]
)
def test_only_a_readable_record_replaces_an_earlier_one(keep_last_per_key, expected):
    kafka_records = [SimpleNamespace(key=key, value=value) for key, value in RECORDS]

    batch = decode_batch(
        SimpleNamespace(decode=int), kafka_records, keep_last_per_key=keep_last_per_key
    )

    assert batch.records == expected
    assert [int(value) for value in batch.encoded_values] == expected
    assert [value for value, _ in batch.rejected] == [b"bad"]
