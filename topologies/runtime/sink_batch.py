"""Decode fetched records for a sink."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from bridges.common.monitor import describe_error
from bridges.kafka.reader import KafkaRecord
from bridges.sinks.base import Sink


class SinkBatch(NamedTuple):
    records: list[Any]
    """The argument of `Sink.write`."""
    encoded_values: list[bytes]
    """The Kafka value of each of `records`."""
    rejected: list[tuple[bytes, str]]
    """Each value that the sink could not decode, with the reason."""


def decode_batch(
    sink: Sink[Any], kafka_records: Iterable[KafkaRecord], *, keep_last_per_key: bool
) -> SinkBatch:
    """Decode `kafka_records` with `sink`, in order.

    With `keep_last_per_key`, a record is skipped if a later one with its key can be decoded.
    """
    batch = records, encoded_values, rejected = SinkBatch([], [], [])
    decode, decoded_keys = sink.decode, set[bytes]()
    if keep_last_per_key:
        kafka_records = (it for it in reversed(list(kafka_records)) if it.key not in decoded_keys)
    for kafka_record in kafka_records:
        value = kafka_record.value
        try:
            record = decode(value)
        except Exception as error:
            rejected.append((value or b"", describe_error(error)))
            continue
        if record is not None:
            encoded_values.append(value)
            records.append(record)
            if keep_last_per_key and kafka_record.key is not None:
                decoded_keys.add(kafka_record.key)
    if keep_last_per_key:
        for column in batch:
            column.reverse()
    return batch
