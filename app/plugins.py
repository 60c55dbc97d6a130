"""Load node types and sinks from the entry points of installed packages."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from bridges.sinks.base import Sink
from domain.errors import InputError
from domain.topics import Topic

NODE_TYPE_GROUP = "sitewatch.node_types"
SINK_GROUP = "sitewatch.sinks"

_SINK_MEMBERS = ("name", "topic", "linger_seconds", "decode", "connect", "write", "close")


@cache
def load_node_type_plugins() -> None:
    """Register each class in `NODE_TYPE_GROUP` under the name of its entry point.

    Raises `InputError`, naming the plugin, if one cannot be imported or registered.
    """
    for entry_point in entry_points(group=NODE_TYPE_GROUP):
        # Imported here so that a process without plugins does not pay for the flow models.
        from domain.flows.registry import register_node_type

        with _report_plugin_error(entry_point):
            register_node_type(entry_point.name, entry_point.load())


def create_plugin_sinks() -> list[Sink[Any]]:
    """Instantiate each class in `SINK_GROUP`, with no arguments.

    Raises `InputError`, naming the plugin, if one cannot be imported or instantiated, or does not
    implement `Sink`.
    """
    sinks = []
    for entry_point in entry_points(group=SINK_GROUP):
        with _report_plugin_error(entry_point):
            sinks.append(_validate_sink(entry_point.load()()))
    return sinks


def _validate_sink(sink: Sink[Any]) -> Sink[Any]:
    if missing_members := [member for member in _SINK_MEMBERS if not hasattr(sink, member)]:
        raise TypeError(f"{type(sink).__name__} does not define {', '.join(missing_members)}")
    if not isinstance(sink.topic, Topic):
        raise TypeError(f"topic must be a member of domain.topics.Topic, got {sink.topic!r}")
    return sink


@contextmanager
def _report_plugin_error(entry_point: EntryPoint) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        package_name = entry_point.dist.name if entry_point.dist else "unknown"
        raise InputError(
            f"cannot load the plugin {entry_point.name} = {entry_point.value} "
            f"(group {entry_point.group}, package {package_name}): "
            f"{type(error).__name__}: {error}"
        ) from error
