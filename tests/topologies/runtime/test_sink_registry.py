from contextlib import closing
from types import SimpleNamespace

import pytest

from app.settings import AppSettings
from app.worker.sink_registry import build_read_model, build_worker_sinks
from bridges.common.monitor import HealthMonitor
from bridges.control_store.database import open_store
from domain.errors import InputError
from domain.site.snapshot import Site


def test_sink_with_the_name_of_another_sink_is_rejected(tmp_path):
    settings, duplicate_sink = AppSettings(), SimpleNamespace(name="alarm-history")
    with (
        closing(open_store(settings.store, tmp_path)) as store,
        pytest.raises(InputError, match="AlarmHistorySink, SimpleNamespace have name="),
    ):
        build_worker_sinks(
            settings, Site, HealthMonitor(), store, build_read_model(settings), [duplicate_sink]
        )
