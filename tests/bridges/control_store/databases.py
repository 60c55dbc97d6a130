"""Fixtures that run a test on both SQLite and PostgreSQL."""

import pytest

from bridges.control_store.database import open_store
from bridges.control_store.settings import StoreSettings


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.server)])
def store_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/control.db"
    return request.getfixturevalue("postgres").create_database()


@pytest.fixture
def store(store_url, tmp_path):
    control_store = open_store(StoreSettings(url=store_url), tmp_path)
    yield control_store
    control_store.close()
