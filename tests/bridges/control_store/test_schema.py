"""Schema migrations, and compatibility with stores written by earlier releases."""

import json
import sqlite3
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from bridges.control_store.database import SCHEMA_VERSION, open_store
from bridges.control_store.flows import list_templates
from bridges.control_store.migrations import build_alembic_config
from bridges.control_store.schema import metadata
from bridges.control_store.settings import StoreSettings
from domain.errors import InputError
from domain.flows.templates import load_templates
from tests.app.api.harness import run_api
from tests.bridges.control_store.sites import export_document

FORMATS_DIRECTORY = Path(__file__).with_name("formats")
NEW_TEMPLATE_NAMES = [
    load_templates()[key].flow_name
    for key in ("condensation", "door-open-after-hours", "freezer", "leak")
]
MIGRATION_SCRIPTS = ScriptDirectory.from_config(build_alembic_config())


def test_migrations_produce_declared_schema(store):
    assert MIGRATION_SCRIPTS.get_heads() == [SCHEMA_VERSION]
    with store.begin_read() as db:
        assert compare_metadata(MigrationContext.configure(db), metadata) == []


def test_concurrent_opens_initialize_store_once(store_url, tmp_path):
    def open_and_count_templates(_):
        with (
            closing(open_store(StoreSettings(url=store_url), tmp_path)) as store,
            store.begin_read() as db,
        ):
            return len(list_templates(db))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(open_and_count_templates, range(4))) == [8] * 4


def test_unknown_schema_version_is_rejected(store, store_url, tmp_path):
    with store.begin_write() as db:
        db.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(InputError, match="version 9999, which this release does not know"):
        open_store(StoreSettings(url=store_url), tmp_path)


def test_sqlite_files_have_owner_only_permissions(tmp_path):
    with closing(open_store(StoreSettings(), tmp_path)):
        modes = {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()}
    assert modes == {0o600}


def test_invalid_url_or_file_reports_cause_without_password(tmp_path):
    for url in ("mysql://me:s3cret@db.invalid/x", "s3cret", "sqlite://"):
        with pytest.raises(InputError, match="SITEWATCH_STORE_URL: expected") as error:
            open_store(StoreSettings(url=url), tmp_path)
        assert "s3cret" not in str(error.value)
    (tmp_path / "control.db").write_text("not a database, " * 100)
    with pytest.raises(InputError, match=r"control\.db: file is not a database"):
        open_store(StoreSettings(), tmp_path)


def restrict_to_expected_keys(actual, expected):
    """Return `actual` without the keys that later releases have added."""
    if isinstance(expected, dict):
        return {key: restrict_to_expected_keys(actual[key], expected[key]) for key in expected}
    if isinstance(expected, list):
        return [restrict_to_expected_keys(*pair) for pair in zip(actual, expected, strict=True)]
    return actual


def omit_new_templates(value, removed_names):
    """Return `value` without the templates that an upgrade adds; list them in `removed_names`."""
    if isinstance(value, dict):
        return {key: omit_new_templates(item, removed_names) for key, item in value.items()}
    if not isinstance(value, list):
        return value
    retained_items = []
    for item in value:
        name = isinstance(item, dict) and (item.get("templateName") or item.get("flowName"))
        if name in NEW_TEMPLATE_NAMES:
            removed_names.append(name)
        else:
            retained_items.append(omit_new_templates(item, removed_names))
    return retained_items


@pytest.mark.parametrize("version", sorted(path.stem for path in FORMATS_DIRECTORY.glob("*.sql")))
async def test_store_of_each_release_opens_without_data_loss(version, tmp_path, monkeypatch):
    monkeypatch.setenv("TEST_PASSWORD", "s3cret")
    with closing(sqlite3.connect(tmp_path / "control.db")) as db:
        db.executescript((FORMATS_DIRECTORY / f"{version}.sql").read_text("utf-8"))
    expected = json.loads((FORMATS_DIRECTORY / f"{version}.json").read_text())
    async with run_api(data=tmp_path) as api:
        site = await api.refresh_site()
        assert all(component.is_up for component in api.services.monitor.components.values())
        assert (list(site.flows), list(site.brokers), list(site.muted_rooms)) == (
            [12, 13],
            [1],
            [13],
        )
        actual = {
            "export": export_document(api.services.store),
            "answers": {path: await api.get_json(path) for path in expected["answers"]},
        }
        actual = omit_new_templates(actual, removed_names := [])
        assert set(removed_names) == set(NEW_TEMPLATE_NAMES)
        assert restrict_to_expected_keys(actual, expected) == expected
        await api.add_flow(12)
