"""The Faust table that checkpoints write, and the format of its changelog topic."""

import logging
from collections import ChainMap
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NamedTuple, cast

import faust
import msgspec

from domain.errors import InputError
from tables.state import State, TableDefinition

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
"""The version of changelog values. Increment it for any change that older code would misread."""

OFFSET_KEY = b"@offset"
"""The changelog key of the first input offset that the saved state does not include."""

RecordHeaders = Sequence[tuple[str, bytes]]
_HEADERS: RecordHeaders = [("format", b"%d" % FORMAT_VERSION)]
_OFFSET_DECODER = msgspec.json.Decoder(Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)])


class StoredOffset(NamedTuple):
    offset: int
    topic_id: str
    """The id of the input topic that `offset` refers to, or empty if it is unknown."""
    max_timestamp_ms: int | None
    """An upper bound of the timestamps of the input records before `offset`, if it is known."""


class StageTable(faust.Table[str, Any]):
    """A table with one `State` per partition that this worker owns.

    A stock Faust table sends one changelog record per write and requires a current event. Here a
    stage mutates its partition's `State` directly, and the checkpoint collects the changed keys.
    """

    def __init__(self, app: faust.App, *, stored_type: Any, **kwargs: Any) -> None:
        super().__init__(app, **kwargs)
        self._decoder = msgspec.json.Decoder(stored_type)
        self._encoder = msgspec.json.Encoder()
        self._states: dict[int, State[Any]] = {}

    @property
    def data(self) -> Mapping[str, Any]:  # type: ignore[override]
        return ChainMap(*self._states.values())

    def restore_partition(
        self, partition: int, latest_records: Mapping[bytes, tuple[bytes, RecordHeaders]]
    ) -> tuple[State[Any], StoredOffset | None]:
        """Rebuild `partition` from `latest_records`, the last changelog value and headers by key.

        Return the state and its input offset, which is None if no checkpoint was written.
        An undecodable record is logged and skipped.
        Raises `InputError` if a record's format is newer than `FORMAT_VERSION`.
        """
        state: State[Any] = State()
        offset = None
        for key, (value, headers) in latest_records.items():
            header_values = {name: header or b"" for name, header in headers}
            version = header_values.get("format", b"")
            if version.isdigit() and int(version) > FORMAT_VERSION:
                raise InputError(
                    f"table {self.name} is in format {int(version)}, from a newer sitewatch; "
                    f"this version reads format {FORMAT_VERSION}: upgrade"
                )
            try:
                if key == OFFSET_KEY:
                    topic_id = header_values.get("topic_id", b"").decode()
                    timestamp = header_values.get("max_timestamp_ms", b"")
                    offset = StoredOffset(
                        _OFFSET_DECODER.decode(value),
                        topic_id,
                        int(timestamp) if timestamp.isdigit() else None,
                    )
                else:
                    state[key.decode()] = self._decoder.decode(value)
            except (ValueError, RecursionError) as error:
                log.error(
                    "%s[%d]: skipped the undecodable key %r: %s",
                    *(self.changelog_topic.get_topic_name(), partition, key, error),
                )
        self._states[partition] = state
        return state, offset

    def collect_changes(
        self, partition: int, offset: int, topic_id: str = "", max_timestamp_ms: int | None = None
    ) -> list[tuple[bytes, bytes | None, RecordHeaders]]:
        """Return changelog records for the changed keys of `partition`, then one for `offset`.

        `topic_id` and `max_timestamp_ms` are as in `StoredOffset`. A deleted key gives a tombstone.
        The set of changed keys is cleared.
        """
        state, encode = self._states[partition], self._encoder.encode
        kafka_records: list[tuple[bytes, bytes | None, RecordHeaders]] = [
            (key.encode(), encode(state[key]) if key in state else None, _HEADERS)
            for key in state.changed_keys
        ]
        state.changed_keys.clear()
        headers = [*_HEADERS, ("topic_id", topic_id.encode())]
        if max_timestamp_ms is not None:
            headers.append(("max_timestamp_ms", b"%d" % max_timestamp_ms))
        kafka_records.append((OFFSET_KEY, b"%d" % offset, headers))
        return kafka_records

    def release_partition(self, partition: int) -> None:
        """Drop the in-memory state of `partition`."""
        self._states.pop(partition, None)

    def reset_state(self) -> None:
        """Handle `faust -A app reset`, which deletes a table's local files. This table has none.

        The changelog must stay: open alarms, cooldowns and history outlive the input's retention,
        so they cannot be rebuilt from it.
        """
        log.warning(
            "table %s has no local database, so nothing was deleted; its state is in the topic %s",
            self.name,
            self.changelog_topic.get_topic_name(),
        )


def declare_table(app: faust.App, definition: TableDefinition) -> StageTable:
    """Register the table that `definition` describes with `app`, and return it."""
    table = app.Table(
        definition.name,
        help=definition.description,
        changelog_topic=app.topic(f"{app.conf.id}.{definition.changelog_topic}", compacting=True),
        stored_type=definition.value_type,
    )
    return cast(StageTable, table)
