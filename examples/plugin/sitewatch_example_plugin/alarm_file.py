"""A sink that appends each alarm record to a JSON Lines file."""

import asyncio
import os
from collections.abc import Sequence
from pathlib import Path

from bridges.sinks.base import RejectedRecord
from domain.topics import Topic


class AlarmFileSink:
    """Write to the path in `ALARM_FILE`. After a crash, a line may be repeated with the same id."""

    name = "alarm-file"
    topic = Topic.ALARMS
    linger_seconds = 0.0

    def __init__(self) -> None:
        self._path = Path(os.environ.get("ALARM_FILE", "alarms.jsonl"))

    def decode(self, value: bytes) -> bytes:
        return value + b"\n"

    async def connect(self) -> None:
        await asyncio.to_thread(self._path.touch)

    async def write(self, records: Sequence[bytes]) -> Sequence[RejectedRecord]:
        await asyncio.to_thread(self._append_lines, records)
        return ()

    async def close(self) -> None:
        """The file is open only during a write, so there is nothing to release."""

    def _append_lines(self, lines: Sequence[bytes]) -> None:
        with self._path.open("ab") as file:
            file.writelines(lines)
            file.flush()
            os.fsync(file.fileno())
