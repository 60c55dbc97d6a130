"""The worker with its guards off, which shows that the reconciliation can fail.

It does what stock Faust and aiomqtt do: acknowledge on receipt, commit offsets with no regard to
outputs or state, and only log a write that failed.
"""

import logging

from app.worker.faust_app import create_app_from_environment
from benchmarks.chaos.clock import install_shifted_clock
from bridges.mqtt.message_buffer import MessageBuffer
from topologies.runtime.checkpoint import CheckpointConsumer
from topologies.runtime.partition import StagePartition
from topologies.runtime.sink_runner import SinkRunner

_add_messages, _process_fetched, _open_partition, _write_batch = (
    MessageBuffer.add_messages,
    CheckpointConsumer._process_fetched,
    StagePartition.open,
    SinkRunner._write_batch,
)


def _acknowledge_on_receipt(message_buffer, connection, mqtt_messages):
    _add_messages(message_buffer, connection, mqtt_messages)
    connection.acknowledge_messages(message_buffer._unacknowledged_ids)
    message_buffer._unacknowledged_ids = []


async def _commit_on_receipt(checkpoint, fetched):
    for topic_partition, record_range in fetched.items():
        await checkpoint._commit_offset(topic_partition, record_range.end_offset)
    await _process_fetched(checkpoint, fetched)


async def _resume_at_committed_offset(partition, group):
    await _open_partition(partition, group)
    partition.position = await group.fetch_resume_offset(partition.topic_partition)


async def _log_and_drop_batch(sink_runner, records, rebalance_count):
    try:
        return await _write_batch(sink_runner, records, rebalance_count)
    except Exception as error:
        logging.warning("%s dropped %d records: %r", sink_runner.name, len(records), error)
        return len(records), ()


MessageBuffer.add_messages = _acknowledge_on_receipt
CheckpointConsumer._process_fetched = _commit_on_receipt
StagePartition.open = _resume_at_committed_offset
SinkRunner._write_batch = _log_and_drop_batch

install_shifted_clock()
app = create_app_from_environment()
