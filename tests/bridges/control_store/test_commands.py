"""`sitewatch apply`, `export` and `alarms`."""

import json
import time
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner

from app.cli.main import main
from bridges.control_store.acknowledgements import acknowledge_alarm
from bridges.control_store.alarms import record_alarms
from bridges.control_store.database import open_store
from bridges.control_store.settings import StoreSettings
from tests.app.api.harness import DEV_EUI, build_alarm
from tests.bridges.control_store.sites import apply_document, build_full_site

MONDAY = 1_799_020_800.0  # 2027-01-04T09:00:00+09:00


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("site.json").write_text(json.dumps(build_full_site()))


def run_command(command_line, expected_exit_code=0, **env):
    result = CliRunner().invoke(main, command_line.split(), env=env, catch_exceptions=False)
    assert result.exit_code == expected_exit_code, result.output
    return result


@pytest.mark.parametrize("output_format", ["yaml", "json"])
def test_export_recreates_site_in_empty_store(store_url, output_format):
    assert "+ flow stale-air" in run_command("apply site.json").stdout
    run_command(f"export --format {output_format} -o copy")
    run_command("apply copy", SITEWATCH_STORE_URL=store_url)
    assert (
        "No changes" in run_command("apply site.json --prune", SITEWATCH_STORE_URL=store_url).stdout
    )
    second_export = run_command(f"export --format {output_format}", SITEWATCH_STORE_URL=store_url)
    assert second_export.stdout == Path("copy").read_text("utf-8")


def test_apply_prints_changes_and_unpruned_entries():
    run_command("apply site.json")
    Path("small.yaml").write_text("rooms: [{id: 13, name: Hall}]")
    dry_run_output = run_command("apply small.yaml --dry-run --prune").stdout
    assert "- flow dust\n" in dry_run_output and "was not changed" in dry_run_output
    apply_output = run_command("apply small.yaml").stdout
    assert (
        '~ room 13: name "null" -> "Hall"' in apply_output
        and "--prune deletes them" in apply_output
    )
    Path("bad.yaml").write_text("rooms: [{id: 14}]\nrooom: 1")
    assert "bad.yaml:2:1: error" in run_command("apply bad.yaml", 1).stderr
    assert "id: 14" not in run_command("export").stdout


def test_nul_character_on_postgresql_reports_cause(postgres):
    Path("nul.yaml").write_text('rooms: [{id: 1, name: "a\\0"}]')
    assert (
        "NUL"
        in run_command("apply nul.yaml", 1, SITEWATCH_STORE_URL=postgres.create_database()).stderr
    )


def test_missing_store_is_an_error_for_read_commands():
    before = Path("site.json").read_text()
    for line in ("export -o site.json", "alarms"):
        assert "there is no control store at" in run_command(line, 1).stderr
    assert Path("site.json").read_text() == before and not Path("sitewatch-data").exists()


@pytest.fixture
def alarm_history():
    with closing(open_store(StoreSettings(), Path("sitewatch-data"))) as store:
        apply_document(store, {"timezone": "Asia/Seoul"})
        records = [
            build_alarm("air", MONDAY - 86_400, title="Open\x1b[2J\nit"),
            build_alarm("air", MONDAY - 84_600, MONDAY - 86_400),
            build_alarm("silent", MONDAY - 3600, type="SENSOR_SILENT", room_id=13, dev_eui=DEV_EUI),
        ]
        with store.begin_write() as db:
            record_alarms(db, records)
            acknowledge_alarm(db, "air", 7)


def test_alarms_are_filtered(alarm_history, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: MONDAY)
    for options, expected_ids in [
        ("", ["silent", "air"]),
        ("--room 12", ["air"]),
        (f"--sensor {DEV_EUI.upper()}", ["silent"]),
        ("--type sensor_silent", ["silent"]),
        ("--state CLEARED", ["air"]),
        ("--since 2h", ["silent"]),
        ("--since 2027-01-03T09:29 --until 2027-01-03T23:00Z", ["silent", "air"]),
        ("--until 2027-01-04", ["air"]),
        ("--room 99", []),
    ]:
        lines = run_command(f"alarms --format jsonl {options}").stdout.splitlines()
        assert [json.loads(line)["id"] for line in lines] == expected_ids, options
    assert "raise --limit" in run_command("alarms --limit 1").stderr
    assert "or an age" in run_command("alarms --since yesterday", 1).stderr
    assert "must be a devEui" in run_command("alarms --sensor a1b2c3d4e5f6000", 2).stderr


def test_alarm_table_is_formatted_and_escapes_control_characters(alarm_history):
    header, _, cleared_row = (
        " ".join(line.split()) for line in run_command("alarms").stdout.splitlines()
    )
    assert header == "OPENED STATE FOR SEVERITY TYPE WHERE ACK ID TITLE"
    expected_prefix = (
        "2027-01-03T09:00:00+09:00 cleared 30m info VENTILATION_RECOMMEND room 12 user 7 air Open"
    )
    assert (
        cleared_row.startswith(expected_prefix)
        and cleared_row.endswith(r"[2J\nit")
        and cleared_row.isprintable()
    )
