"""Matching of MQTT topic filters."""

import re
from collections.abc import Iterable

_SHARED_PREFIX = re.compile(r"^\$(share/[^/]+|queue)/")


def strip_shared_prefix(topic_filter: str) -> str:
    """Return `topic_filter` without its `$share/GROUP/` or `$queue/` prefix."""
    return _SHARED_PREFIX.sub("", topic_filter)


def compile_filters(filters: Iterable[str]) -> re.Pattern[str]:
    """Return a pattern whose `fullmatch` accepts the topics that match any of `filters`."""
    patterns = (
        re.escape(strip_shared_prefix(topic_filter))
        .replace(r"\+", "[^/]*")
        .replace(r"/\#", "(?:/.*)?")
        .replace(r"\#", ".*")
        for topic_filter in filters
    )
    return re.compile("|".join(patterns), re.DOTALL)
