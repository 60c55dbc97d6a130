"""Logging configuration: text or JSON format, with rate limiting of library messages."""

import logging
from typing import IO

import msgspec
from cachetools import TTLCache

from domain.times import format_time

_SUPPRESSION_SECONDS = 60
_PROJECT_LOGGERS = ("app", "bridges", "domain", "tables", "topologies")
# These log every failed attempt, ten times a second. `HealthMonitor` already reports the outage.
_RETRYING_LIBRARY_LOGGERS = ("aiokafka", "aiormq", "aio_pika", "elastic_transport", "mqtt")


class _RateLimitFilter(logging.Filter):
    """Passes one warning per library call site per minute. Project code limits its own rate."""

    def __init__(self) -> None:
        super().__init__()
        self._recent_call_sites: TTLCache[tuple[str, int], bool] = TTLCache(
            1000, _SUPPRESSION_SECONDS
        )

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING or record.name.partition(".")[0] in _PROJECT_LOGGERS:
            return True
        if record.name == "asyncio" and _is_from_kafka(record):
            return False
        call_site = record.pathname, record.lineno
        if call_site in self._recent_call_sites:
            return False
        self._recent_call_sites[call_site] = True
        return True


def _is_from_kafka(record: logging.LogRecord) -> bool:
    """Return True for a copy of an already reported error in an unawaited aiokafka future."""
    error = record.exc_info[1] if record.exc_info else None
    return type(error).__module__ == "aiokafka.errors" or "MessageAccumulator" in str(record.msg)


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": format_time(record.created, "milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "message": record.getMessage().encode(errors="replace").decode(),
        }
        if record.exc_info:
            fields["exception"] = self.formatException(record.exc_info)
        return msgspec.json.encode(fields).decode()


def configure_logs(
    log_format: str, level: str | int | None = None, file: str | IO[str] | None = None
) -> None:
    """Write logs to `file` (default: standard error) in `log_format`, "text" or "json".

    If `level` is None, project loggers use INFO and all others WARNING.
    """
    handler = logging.FileHandler(file) if isinstance(file, str) else logging.StreamHandler(file)
    handler.addFilter(_RateLimitFilter())
    handler.setFormatter(
        _JsonFormatter()
        if log_format == "json"
        else logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s")
    )
    level = level.upper() if isinstance(level, str) else level
    logging.basicConfig(level=level or logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    if not level:
        for name in _PROJECT_LOGGERS:
            logging.getLogger(name).setLevel(logging.INFO)
    if level != "DEBUG":
        for name in _RETRYING_LIBRARY_LOGGERS:
            logging.getLogger(name).setLevel(logging.CRITICAL)
