"""`sitewatch import`, and `sitewatch export` as a sheet."""

import json

import openpyxl
import pytest
from click.testing import CliRunner

from app.cli.main import main

FIRST_EUI, SECOND_EUI = "a1b2c3d4e5f60001", "0000000000000012"
CLEAN_SHEET = f"""Room id,Room name,Room tags,Sensor id,Sensor name,Sensor tags,co2_limit
12,Lab,"lab, wet",{FIRST_EUI},=Freezer,freezer,1400.5
12,,,{SECOND_EUI},,,
13,Hall,,,,,
"""
EXPECTED_SITE = {
    "timezone": "UTC",
    "rooms": [
        {
            "id": 12,
            "name": "Lab",
            "tags": ["lab", "wet"],
            "parameters": {"co2_limit": 1400.5},
            "sensors": [SECOND_EUI, FIRST_EUI],
        },
        {"id": 13, "name": "Hall"},
    ],
    "sensors": {FIRST_EUI: {"name": "=Freezer", "tags": ["freezer"]}},
}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SITEWATCH_DATA", str(tmp_path / "data"))
    return tmp_path


def run_command(*arguments, content=None):
    return CliRunner().invoke(main, arguments, input=content, catch_exceptions=False)


def import_text(text, *options):
    return run_command("import", "-", *options, content=text.encode())


def export_site():
    return json.loads(run_command("export", "--format=json").stdout)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN_SHEET,
        "\ufeffSensors of the east wing;;\r\n\r\n"
        "ROOM;Name;Tags;DevEUI;Sensor Name;sensor_tags;CO2 limit (ppm);Notes\r\n"
        "12; Lab ;Lab|WET;A1-B2-C3-D4-E5-F6-00-01;=Freezer;freezer;1400,5;new\r\n;;;\r\n"
        f"12;Lab;;{SECOND_EUI}\r\n13;Hall\r\n",
    ],
)
def test_spellings_of_a_sheet_give_the_same_site(text):
    assert "+ room 12" in import_text(text, "--dry-run").stdout
    assert export_site() == {"timezone": "UTC"}
    assert import_text(text).exit_code == 0
    assert export_site() == EXPECTED_SITE
    assert "No changes" in import_text(text).stdout


@pytest.mark.parametrize("name", ["rooms.csv", "rooms.xlsx"])
def test_export_round_trips_and_keeps_formulas_as_text(name, working_directory, monkeypatch):
    import_text(CLEAN_SHEET)
    run_command("export", "-o", name)
    if name.endswith(".csv"):
        assert ",'=Freezer," in (working_directory / name).read_text()
    else:
        cell = openpyxl.load_workbook(name).active["F3"]
        assert (cell.value, cell.data_type) == ("=Freezer", "s")
    monkeypatch.setenv("SITEWATCH_DATA", str(working_directory / "other"))
    assert run_command("import", name).exit_code == 0
    assert export_site() == EXPECTED_SITE


def test_errors_are_reported_by_row_and_nothing_is_imported():
    result = import_text(
        CLEAN_SHEET
        + f'x,,,,,,\n14,,,{FIRST_EUI},,,\n15,,,1.23E+15,,,"1,400"\n12,Other\n16,A,b,c,d,e,1,f\n'
    )
    assert result.exit_code == 1 and export_site() == {"timezone": "UTC"}
    for message in (
        "row 5, Room id: must be a whole number",
        f"row 6, Room id: row 2 has sensor {FIRST_EUI} in another room",
        "row 7, Sensor id: the spreadsheet has rounded",
        "row 7, co2_limit: 1,400 is ambiguous",
        "row 8, Room name: row 2 gives this room 'Lab', not 'Other'",
        "row 9: it has more cells",
    ):
        assert message in result.stderr


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no row has the heading"),
        (b"Room,Sensor,Tags\n1,a,x\n", "rename it to 'Room tags' or 'Sensor tags'"),
        ("Room\nBüro\n".encode("cp1252"), "not utf-8 text"),
        (b"PK\x03\x04broken", "cannot read the XLSX workbook"),
        (b"Sensor,Reference\na,outdoor\nb,outdoor\n", "sensor a is outdoor too"),
    ],
)
def test_unusable_sheet_names_the_cause(content, message):
    result = run_command("import", "-", content=content)
    assert result.exit_code == 1 and message in result.stderr


def test_sheet_changes_only_its_own_columns_and_finds_rooms_by_name():
    import_text(CLEAN_SHEET)
    assert import_text(f"Sensor,Room\n{FIRST_EUI},hall\n{SECOND_EUI},Attic\n").exit_code == 0
    site = export_site()
    assert [(room["id"], room.get("sensors")) for room in site["rooms"]] == [
        (12, None),
        (13, [FIRST_EUI]),
        (14, [SECOND_EUI]),
    ]
    assert site["sensors"] == EXPECTED_SITE["sensors"] and site["rooms"][0]["tags"]


def test_workbook_with_merged_cells_and_formula_text():
    workbook = openpyxl.Workbook()
    for row in (["Room", "DevEUI", "Name"], [7, FIRST_EUI, "=Probe"], [None, SECOND_EUI]):
        workbook.active.append(row)
    workbook.active.merge_cells("A2:A3")
    workbook.save("rooms.xlsx")
    assert run_command("import", "rooms.xlsx").exit_code == 0
    site = export_site()
    assert site["rooms"] == [{"id": 7, "sensors": [SECOND_EUI, FIRST_EUI]}]
    assert site["sensors"] == {FIRST_EUI: {"name": "=Probe"}}
