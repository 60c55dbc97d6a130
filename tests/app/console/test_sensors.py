"""The sensor list, the page of a sensor and the sheet, in Chromium against the demo."""

import re
import time

from playwright.sync_api import expect

from app.simulation.uplinks import build_uplink
from tests.app.console.locators import (
    find_button,
    find_field,
    find_link,
    find_region,
    find_row,
    submit_dialog,
)
from tests.app.worker.stack import publish_messages


def register_sensor(site, dev_eui, **fields):
    site.send_json("PATCH", f"site/sensors/{dev_eui}", {"roomId": None, **fields})


def list_room_names(site):
    return [room["name"] for room in site.get_json("site/rooms")]


def upload_sheet(page, text):
    file = {"name": "rooms.csv", "mimeType": "text/csv", "buffer": text.encode()}
    find_field(page, "Excel or CSV file").set_input_files(file)
    find_button(page, "Check the sheet").click()


def test_list_shows_own_values_and_assigns_in_bulk(page, site):
    room = site.add_room("Quarry office", sensor_name="quarry-a", co2=812)
    register_sensor(site, "5e70000000000001", name="quarry-b")
    publish_messages(site.broker, [build_uplink("5e70000000000001", time.time(), {"co2": 455})])
    page.goto("/#/setup/sensors")
    find_field(page, "Find a sensor").fill("quarry office")
    expect(page.locator("tbody tr")).to_have_count(1)
    expect(find_row(page, "quarry-a")).to_contain_text(re.compile("812 ppm.*Last reading"))
    room.publish_uplink(co2=65535)
    expect(find_row(page, "quarry-a")).to_contain_text("Out of range")

    find_field(page, "Find a sensor").fill("quarry")
    expect(find_row(page, "quarry-b")).to_contain_text(re.compile("No room.*455 ppm"))
    for name in ("quarry-a", "quarry-b"):
        find_field(page, f"Select {name}").press("Space")
    find_button(page, "Assign or tag").press("Enter")
    find_field(page, "Room").select_option("new")
    find_field(page, "Name of the new room").fill("Quarry hall")
    find_field(page, "Add tags").fill("Dusty, north")
    page.keyboard.press("Enter")
    expect(find_link(page, "Quarry hall")).to_have_count(2)
    assert site.get_json(f"site/sensors/{room.dev_eui}")["tags"] == ["dusty", "north"]


def test_dialog_survives_refresh_and_failed_save_creates_no_room(page, site):
    page.allow_failed_requests = True
    dev_euis = [f"5e71{index:012d}" for index in range(26)]
    site.send_json("PATCH", "site/sensors", [{"devEui": it, "roomId": None} for it in dev_euis[1:]])
    page.goto("/#/setup/sensors")
    find_field(page, "Find a sensor").fill("5e71")
    find_button(find_row(page, dev_euis[-1]), "Assign").click()
    find_field(page, "Room").select_option("new")
    find_field(page, "Name of the new room").fill("Boiler house")
    register_sensor(site, dev_euis[0])
    expect(find_row(page, dev_euis[-1])).to_have_count(0)
    expect(find_field(page, "Name of the new room")).to_have_value("Boiler house")

    find_field(page, "Reports every (seconds)").fill("99999999999")
    submit_dialog(page, "Save")
    expect(page.get_by_role("dialog")).to_contain_text("The highest allowed value")
    find_field(page, "Reports every (seconds)").fill("90,5")
    register_sensor(site, dev_euis[-1], name="Concurrent edit")
    submit_dialog(page, "Save")
    expect(find_button(page, "Overwrite their change")).to_be_visible()
    assert "Boiler house" not in list_room_names(site)
    submit_dialog(page, "Overwrite their change")
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert list_room_names(site).count("Boiler house") == 1
    assert site.get_json(f"site/sensors/{dev_euis[-1]}")["intervalSec"] == 90.5
    for dev_eui in dev_euis:
        site.send_json("DELETE", f"site/sensors/{dev_eui}")


def test_sensor_page_maps_key_and_replaces_sensor(page, site):
    page.allow_failed_requests = True
    values = {"humidity": 40, "probe": {"raw": 410}}
    room = site.add_room("Dairy", sensor_name="dairy-probe", **values)
    page.goto(f"/#/sensors/{room.dev_eui}")
    find_button(find_row(page, "probe.raw"), "Map").press("Enter")
    dialog = page.get_by_role("dialog")
    find_field(dialog, "Metric").select_option("temperature")
    expect(find_field(dialog, "Preview")).to_contain_text(re.compile("410 °C.*out of range"))
    find_field(dialog, "The sensor's unit").select_option("°F")
    find_field(dialog, "Multiply by").fill("0,1")
    expect(find_field(dialog, "Preview")).to_have_text("Temperature: 5 °C")
    page.keyboard.press("Enter")
    expect(dialog).to_have_count(0)
    room.publish_until(lambda: len(room.get_state()["values"]) == 2, **values)
    expect(page.get_by_role("group", name="State")).to_contain_text("Temperature 5 °C")

    find_button(page, "Replace").click()
    find_field(page, "Id of the new sensor").fill("dairy/probe 2")
    submit_dialog(page, "Replace")
    expect(dialog).to_contain_text("has never been heard")
    find_field(page, "It has not sent anything yet").check()
    submit_dialog(page, "Replace")
    expect(page.get_by_role("heading", level=1)).to_have_text("dairy/probe 2")
    expect(page.get_by_role("group", name="State")).to_contain_text("Not heard yet")
    expect(page.locator("dl")).to_contain_text(re.compile("Dairy.*dairy-probe"))
    page.goto("/#/sensors/5e7fffffffffffff")
    expect(page.get_by_role("main")).to_contain_text("There is no such sensor")


def test_sheet_import_reports_rows_and_saves_only_after_confirmation(page, site):
    page.allow_failed_requests = True
    page.goto("/#/setup/sheet")
    header = "Room name;Sensor id;Parameter: co2_limit\n"
    upload_sheet(page, f"{header}Attic;5e72000000000001;900\nLoft;5e72000000000002;high\n")
    expect(page.get_by_role("alert")).to_contain_text("Nothing was imported")
    expect(page.locator("tbody td").first).to_have_text("3")

    upload_sheet(page, f"{header}Attic;5e72000000000001;900,5\n")
    section = find_region(page, "Sheet of rooms and sensors")
    expect(section).to_contain_text("Nothing is saved yet")
    assert "Attic" not in list_room_names(site)
    find_button(page, "Import").press("Enter")
    expect(section).to_contain_text("Imported")
    with page.expect_download() as download:
        find_button(page, "Export as CSV").click()
    assert re.search("Attic.*5e72000000000001", download.value.path().read_text())

    find_link(page, "Rooms").click()
    find_field(page, "Find a room").fill("Attic")
    find_button(find_row(page, "co2_limit = 900.5"), "Edit").click()
    find_field(page, "Tags").fill("Storage")
    find_field(page, "Value").fill("1 200")
    submit_dialog(page, "Save")
    expect(find_row(page, "Attic")).to_contain_text(re.compile("storage.*co2_limit = 1200"))
