"""`sitewatch backup` and `sitewatch restore`, on SQLite and PostgreSQL."""

import sqlite3
import time
import zipfile
from contextlib import closing

import pytest
from click.testing import CliRunner

from app.cli.main import main
from app.worker.sink_registry import build_history_sinks
from bridges.control_store.database import open_store
from bridges.control_store.settings import StoreSettings
from bridges.history.sink import encode_uplink
from tests.app.api.harness import build_alarm, build_readings, run_api
from tests.bridges.control_store.databases import store_url  # noqa: F401

RESOURCES = ("rooms", "flows", "sensors", "alarms", "users", "reports/readings.csv")


def run_command(directory, *arguments, url=None, **options):
    env = {"SITEWATCH_DATA": str(directory), "SITEWATCH_STORE_URL": url}
    return CliRunner().invoke(main, list(map(str, arguments)), env=env, **options)


async def read_resources(api):
    return [(await api.get(f"/api/site/{path}")).raise_for_status().text for path in RESOURCES]


async def write_history(api, readings):
    [sink] = build_history_sinks(api.services.settings)
    await sink.connect()
    await sink.write([encode_uplink(readings)])
    await sink.close()


@pytest.fixture
def backup_file(tmp_path):
    open_store(StoreSettings(), tmp_path / "source").close()
    assert run_command(tmp_path / "source", "backup", tmp_path).exit_code == 0
    [path] = tmp_path.glob("sitewatch-backup-*.zip")
    return path


async def test_backup_of_running_site_round_trips_through_each_database(tmp_path, store_url):  # noqa: F811
    source, middle, target = (tmp_path / name for name in ("source", "middle", "target"))
    path = tmp_path / "backup.zip"
    async with run_api(data=source) as api:
        await api.add_sensor(12, co2=800.0)
        flow_id = await api.add_flow(12)
        await api.store_alarms(build_alarm())
        await api.send_json("POST", "/api/site/alarms/a/acknowledge")
        await write_history(api, build_readings(at=time.time() - 60, room_id=12, co2=812.0))
        run_command(source, "users", "add", "manager", input="correct horse\n")
        token = run_command(source, "users", "token", "manager").output.strip()
        api.headers["Authorization"] = f"Bearer {token}"
        await api.refresh_site()
        expected = await read_resources(api)
        assert "812" in expected[-1]
        assert run_command(source, "backup", path).exit_code == 0
    assert path.stat().st_mode & 0o777 == 0o600

    assert "Restored" in run_command(middle, "restore", path, url=store_url).output
    assert "add --replace" in run_command(middle, "restore", path, url=store_url).output
    assert "Restored" in run_command(middle, "restore", path, "--replace", url=store_url).output
    assert run_command(middle, "backup", path, url=store_url).exit_code == 0
    assert run_command(target, "restore", path).exit_code == 0
    for settings in ({"data": middle, "store": {"url": store_url}}, {"data": target}):
        async with run_api(**settings) as api:
            api.headers["Authorization"] = f"Bearer {token}"
            await api.refresh_site()
            assert await read_resources(api) == expected
            assert await api.add_flow(13) > flow_id
            credentials = {"name": "manager", "password": "correct horse"}
            session = (await api.post("/api/auth/login", json=credentials)).raise_for_status()
            assert session.json()["user"]["role"] == "OWNER"


def test_replace_moves_a_corrupt_store_aside(tmp_path, backup_file):
    (tmp_path / "control.db").write_text("corrupt")
    assert run_command(tmp_path, "restore", backup_file, "--replace").exit_code == 0
    assert [path.read_text() for path in tmp_path.glob("replaced-*/control.db")] == ["corrupt"]
    assert "No accounts" in run_command(tmp_path, "users", "list").output


@pytest.mark.parametrize("damage", ["truncated", "modified", "foreign", "newer"])
def test_unusable_backup_changes_nothing(tmp_path, backup_file, damage):
    content, message = backup_file.read_bytes(), "not a sitewatch backup, or is damaged"
    middle = len(content) // 2
    if damage == "truncated":
        backup_file.write_bytes(content[:middle])
    elif damage == "modified":
        backup_file.write_bytes(content[:middle] + bytes(20) + content[middle + 20 :])
    elif damage == "foreign":
        zipfile.ZipFile(backup_file, "w").close()
    else:
        with closing(sqlite3.connect(tmp_path / "source" / "control.db")) as db, db:
            db.execute("UPDATE alembic_version SET version_num = '9999'")
        run_command(tmp_path / "source", "backup", backup_file)
        message = "upgrade sitewatch"
    (tmp_path / "control.db").write_text("existing")
    assert message in run_command(tmp_path, "restore", backup_file, "--replace").output
    assert (tmp_path / "control.db").read_text() == "existing"


def test_backup_refuses_a_missing_store_and_a_foreign_output_file(tmp_path, backup_file):
    assert "there is no control store" in run_command(tmp_path / "typo", "backup", tmp_path).output
    source = tmp_path / "source"
    assert "not a sitewatch backup" in run_command(source, "backup", source / "control.db").output
    assert "cannot write" in run_command(source, "backup", tmp_path / "missing" / "a.zip").output
