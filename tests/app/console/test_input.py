"""Numbers as people type them, errors in plain words, and undo. In Chromium against the demo."""

import re

from playwright.sync_api import expect

from tests.app.api.harness import build_flow_body
from tests.app.console.locators import (
    find_button,
    find_field,
    find_flow_state,
    find_node,
    find_region,
    submit_dialog,
)
from tests.app.worker.stack import publish_messages
from tests.support.polling import wait_until

PARSE_SCRIPT = """async (texts) => {
  const { parseNumber } = await import("./console/shared/numbers.js");
  return texts.map((text) => { try { return parseNumber(text); } catch { return "error"; } });
}"""


def test_numbers_are_read_as_typed_or_refused(page):
    expected = {
        "22,5": 22.5,
        " 22.5 ": 22.5,
        ",5": 0.5,
        "0,125": 0.125,
        "1.125": 1.125,
        "1e3": 1000,
        "\u221218": -18,
        "1 200": 1200,
        "1\u00a0200,5": 1200.5,
        "1.200,5": 1200.5,
        "": None,
        "1,200.5": 1200.5,
        "1,000,000": 1e6,
        "1'200": 1200,
        **dict.fromkeys(("1,200", "1,2,3", "12 5", "0x10", "5 ppm", "-", "1e999"), "error"),
    }
    page.goto("/#/dead-letters")
    assert dict(zip(expected, page.evaluate(PARSE_SCRIPT, list(expected)), strict=True)) == expected


def test_editor_saves_decimal_comma_and_new_fields(page, site):
    page.allow_failed_requests = True
    room = site.add_room("Typed", co2=500, door=0)
    page.goto(f"/#/rooms/{room.id}/flows/{room.add_flow(build_flow_body())}")
    find_field(page, "Name of a new parameter").fill("Limit")
    find_button(page, "Add parameter").click()
    find_field(page, "limit").fill("900,5")
    find_node(page, "co2 high").click()
    find_field(page, "Metric").select_option("DOOR")
    expect(find_node(page, "co2 high")).to_contain_text("can never be true")
    find_field(page, "Metric").select_option("CO2")
    find_field(page, "Source of Threshold").select_option("limit")
    find_field(page, "Clear threshold (optional)").fill("22x")
    find_button(page, "Save").click()
    expect(page.get_by_role("status")).to_contain_text("Clear threshold is not a valid number")
    find_field(page, "Clear threshold (optional)").fill("22,5")
    find_button(page, "+ Expression").click()
    find_field(page, "Expression").fill("co2 / 2 > limit")
    find_button(page, "+ Alert").click()
    find_field(page, "Alert title").fill("Very stale")
    find_field(page, "Severity (optional)").select_option("Critical")
    find_field(page, "Scope (optional)").select_option("Room")
    find_button(page, "Save").click()
    expect(page.get_by_role("status")).to_contain_text("Saved")
    flow = room.get_flow()
    _, threshold, _, expression, alert = (node["nodeConfig"] for node in flow["nodes"])
    assert (threshold["threshold"], threshold["clearThreshold"]) == ("limit", 22.5)
    assert (flow["parameters"], expression["expression"]) == ({"limit": 900.5}, "co2 / 2 > limit")
    assert (alert["severity"], alert["scope"]) == ("critical", "room")


def test_undo_and_redo_by_keyboard(page):
    page.goto("/#/rooms/101/flows/new")
    for _ in range(2):
        find_button(page, "+ Threshold").click()
    find_field(page, "Threshold").press_sequentially("1234")
    find_node(page, "Threshold 2").press("Delete")
    expect(page.locator(".node")).to_have_count(2)
    page.keyboard.press("Control+z")
    expect(find_node(page, "Threshold 2")).to_contain_text("1234")
    page.keyboard.press("Control+Shift+z")
    expect(page.locator(".node")).to_have_count(2)
    expect(find_button(page, "Redo")).to_be_disabled()
    page.keyboard.press("Control+z")
    find_button(page, "+ Or").click()
    expect(find_button(page, "Redo")).to_be_disabled()


def test_errors_use_labels_and_give_no_command_line_advice(page, site):
    page.allow_failed_requests = True
    page.goto("/#/setup/ranges")
    find_button(page, "Add a sensor's range").click()
    find_field(page, "Sensor id").fill("c0ffee00000fffff")
    submit_dialog(page, "Save")
    expect(page.get_by_role("alert")).to_have_text("There is no sensor c0ffee00000fffff.")

    topic = "application/1/device/00000000000000b3/event/up"
    publish_messages(site.broker, [(topic, "{'a':1}" + "x" * 5000)])
    wait_until(lambda: topic in str(site.get_json("site/dead-letters")), 60)
    page.goto("/#/dead-letters")
    dead_letter = page.locator(".letter").filter(has_text=topic).first
    expect(dead_letter).to_contain_text(re.compile("not valid JSON.*Only the beginning", re.DOTALL))

    flow_id = site.get_json("site/rooms/101/state")["flows"][0]["flowId"]
    page.goto(f"/#/rooms/101/flows/{flow_id}")
    find_field(page, "Try the draft on").select_option("file")
    for content, expected in (
        (b"time,temperature\n01/02/2026 10:00,20\n", "choose it under “Dates”."),
        (b"no table\n", "choose it under “Encoding”."),
    ):
        file = {"name": "x.csv", "mimeType": "text/csv", "buffer": content}
        find_field(page, "CSV or JSON Lines").set_input_files(file)
        find_button(page, "Run backtest").click()
        alert = find_region(page, "Backtest").get_by_role("alert")
        expect(alert).to_have_text(re.compile(f"{expected}$"))
    find_button(page, "Add a time range").click()
    expect(page.get_by_text("In the site's time zone")).to_contain_text("UTC")
    find_field(page, "Until").last.fill("")
    expect(find_flow_state(page)).to_contain_text("Fill in From and Until")
