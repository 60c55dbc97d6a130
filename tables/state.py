"""Table state as stages see it, independent of Faust and Kafka."""

from typing import Any, NamedTuple, TypeVar

from domain.topics import Topic, get_partition

ValueT = TypeVar("ValueT")


class TableDefinition(NamedTuple):
    """The name and value type of a stage's table."""

    name: str
    value_type: Any
    """The type, usually a tagged union, that msgspec decodes changelog values into."""
    description: str = ""
    """The help text that `faust -A app tables` prints."""

    @property
    def changelog_topic(self) -> Topic:
        return Topic(f"{self.name}-changelog")


class State(dict[str, ValueT]):
    """One partition of a table: a dict that tracks the keys that the next checkpoint must write.

    A stage that mutates a value in place must add its key to `changed_keys`. A checkpoint writes
    those keys and the input offset atomically, so a stage never applies an offset twice and the
    order of its writes does not matter.
    """

    __slots__ = ("changed_keys",)

    def __init__(self) -> None:
        super().__init__()
        self.changed_keys: set[str] = set()

    def put(self, key: str, value: ValueT) -> None:
        """Set `key` to `value` and mark it as changed."""
        self[key] = value
        self.changed_keys.add(key)

    def delete(self, key: str) -> None:
        """Remove `key` and mark it as changed. A missing `key` is ignored."""
        if self.pop(key, None) is not None:
            self.changed_keys.add(key)


class Shard(NamedTuple):
    """The partition that a stage serves. The default, which replay uses, owns every key."""

    partition: int = 0
    partition_count: int = 1

    def owns_key(self, key: int | str) -> bool:
        """Return True if `key`, a building, room or factory id, maps to this partition."""
        return get_partition(key, self.partition_count) == self.partition
