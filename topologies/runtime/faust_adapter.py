"""The only module that depends on Faust's private names. Faust has no public hook for these.

`tests/topologies/runtime/test_private_names.py` fails if an upgrade removes one of them.
"""

from typing import cast

import faust
from faust.types import TP, ConsumerT, Message


class _NullConsumer:
    """The part of the consumer interface that streams use when Faust does not own the offsets."""

    def __init__(self) -> None:
        # Faust's Cython stream iterator reads the private name.
        self.unacked = self._unacked_messages = set[Message]()

    async def on_task_error(self, error: BaseException) -> None:
        """Do nothing; Faust's consumer commits offsets here."""

    def on_buffer_full(self, tp: TP) -> None:
        """Do nothing; only one batch is in flight at a time, so no queue fills."""

    on_buffer_drop = on_buffer_full


class ConsumerlessApp(faust.App):
    """A Faust app that creates neither a Kafka consumer nor a data directory."""

    def _new_consumer(self) -> ConsumerT:
        return cast(ConsumerT, _NullConsumer())

    def _create_directories(self) -> None:
        """Do nothing; state is kept in memory and in Kafka."""
