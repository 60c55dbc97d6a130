"""The flow editor, in Chromium against the demo."""

import re

import pytest
from playwright.sync_api import expect

from tests.app.api.harness import build_flow_body
from tests.app.console.locators import (
    find_button,
    find_field,
    find_flow_state,
    find_link,
    find_node,
    find_region,
    submit_dialog,
)
from tests.app.worker.process import ROOT
from tests.support.polling import wait_until

SAVED_FLOW_URL = re.compile(r"/flows/\d+$")


@pytest.fixture(scope="module")
def read_only_flow_url(site):
    """The editor URL of a flow shared by the tests that save nothing."""
    room = site.add_room("Scratch", co2=500)
    return f"/#/rooms/{room.id}/flows/{room.add_flow(build_flow_body())}"


def drag_element(page, source, target):
    source.hover()
    page.mouse.down()
    box = target.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, steps=5)
    page.mouse.up()


def test_drawn_flow_is_saved_and_shows_live_trace(page, site):
    room = site.add_room("Studio", co2=500)
    page.goto("/")
    page.get_by_label("Find a room").fill("stud")
    find_link(page, "Studio").click()
    find_link(page, "Draw one").click()
    find_field(page, "Flow name").fill("Stuffy")
    find_button(page, "+ Threshold").click()
    find_field(page, "Threshold").fill("900")
    find_button(page, "Flow settings").click()
    find_button(page, "+ Alert").click()
    find_field(page, "Alert title").fill("Air the studio")
    expect(find_node(page, "Alert")).to_contain_text("connection")
    drag_element(
        page,
        find_node(page, "Threshold")
        .locator("xpath=ancestor::*[@model-id]")
        .locator(".port-out.TRUE"),
        find_node(page, "Alert"),
    )
    expect(find_flow_state(page)).to_contain_text("Save it to see")
    find_button(page, "Save").click()
    expect(page).to_have_url(SAVED_FLOW_URL)

    room.publish_until(lambda: room.get_state()["flows"][0]["verdict"] == "quiet", co2=600)
    expect(find_node(page, "Threshold")).to_contain_text("CO₂ 600 ppm is not > 900")
    expect(find_node(page, "Alert")).to_contain_text("Not reached")
    expect(page.locator(".wire.taken")).to_have_count(1)
    room.publish_uplink(co2=950)
    expect(find_node(page, "Threshold")).to_contain_text("CO₂ 950 ppm is > 900")
    expect(find_node(page, "Alert")).to_contain_text(re.compile("Fired|Firing"))
    expect(page.locator(".wire.taken")).to_have_count(2)

    find_button(page, "Flow settings").click()
    find_field(page, "Flow name").fill("Stuffy studio")
    expect(page.locator(".wire.taken")).to_have_count(2)
    find_node(page, "Threshold").click()
    find_field(page, "Threshold").fill("2000")
    expect(page.locator(".wire.taken")).to_have_count(0)  # the trace has the old threshold
    page.once("dialog", lambda dialog: dialog.accept())
    find_link(page, "← Studio").click()
    expect(find_region(page, "Open alarms")).to_contain_text("Air the studio")


def test_validation_errors_are_shown_on_nodes_and_block_saving(page, read_only_flow_url):
    page.allow_failed_requests = True
    page.goto(read_only_flow_url)
    find_node(page, "co2 high").click()
    find_field(page, "Metric").select_option("HUMIDITY")
    expect(find_node(page, "co2 high")).to_have_class(re.compile("faulty"))
    find_field(page, "Metric").select_option("CO2")
    find_field(page, "Threshold").fill("")
    expect(find_node(page, "co2 high")).to_contain_text("Threshold is required")
    expect(find_field(page, "Threshold")).to_have_attribute("aria-invalid", "true")
    find_button(page, "+ Or").click()
    expect(find_node(page, "Or")).to_contain_text("Add a connection from it")
    expect(page.locator(".node.faulty")).to_have_count(2)
    find_button(page, "Save").click()
    expect(page.get_by_role("status")).to_contain_text("is required, and 1 more")

    find_field(page, "Next node").select_option(label="co2 high")
    find_button(page, "Connect").click()
    expect(page.locator(".node.faulty").filter(has_text="cycle")).to_have_count(2)
    for _ in range(3):
        find_button(page, "Undo").click()
    expect(find_flow_state(page)).not_to_contain_text("Not finished")
    expect(page.locator(".node")).to_have_count(3)
    expect(find_node(page, "co2 high")).to_contain_text("CO₂ > 1150 ppm")


def test_navigation_with_unsaved_changes_requires_confirmation(page, read_only_flow_url):
    page.goto(read_only_flow_url)
    find_field(page, "Flow name").fill("Half done")
    with page.expect_event("dialog") as dialog_event:
        page.once("dialog", lambda dialog: dialog.dismiss())
        find_link(page, "Alarms").click()
    assert "without saving" in dialog_event.value.message
    expect(page).to_have_url(read_only_flow_url)
    expect(find_field(page, "Flow name")).to_have_value("Half done")


def test_flow_from_template_is_scheduled_shared_and_activated(page, site):
    room = site.add_room("Gym", co2=500)
    page.goto(f"/#/rooms/{room.id}")
    templates = page.get_by_role("group", name="Templates")
    expect(templates.get_by_role("link")).to_have_text(["Ventilation"])
    find_link(templates, "Ventilation").click()
    for _ in range(2):
        find_button(page, "Add a time range").click()
    find_field(page, "Day").last.select_option("MONDAY")
    expect(find_flow_state(page)).to_contain_text("overlaps")
    find_field(page, "From").last.fill("22:00")
    find_field(page, "Until").last.fill("00:00")
    find_field(page, "Active").uncheck()
    find_button(page, "Save").click()
    expect(find_flow_state(page)).to_contain_text("switched off")
    time_ranges = [(entry["startTime"], entry["endTime"]) for entry in room.get_flow()["schedules"]]
    assert time_ranges == [("09:00:00", "18:00:00"), ("22:00:00", "24:00:00")]

    find_button(page, "Remove range").first.click()
    original_config = room.get_flow()["nodes"][4]["nodeConfig"]
    drag_element(page, find_node(page, "Ask for air"), find_button(page, "Zoom out"))
    find_button(page, "Save").click()
    wait_until(lambda: len(room.get_flow()["schedules"]) == 1)
    assert room.get_flow()["nodes"][4]["nodeConfig"]["y"] > original_config["y"]

    find_button(page, "Runs in 1 room").click()
    find_field(page, "Your sensors").check()
    submit_dialog(page, "Save")
    expect(find_button(page, "Save for 2 rooms")).to_be_visible()
    find_link(page, "← Gym").click()
    page.once("dialog", lambda dialog: dialog.accept())
    find_button(page, "Switch on").click()
    expect(find_button(page, "Switch off")).to_be_visible()
    assert room.get_flow()["isActive"]


def test_draft_is_backtested_on_history_and_uploaded_file(page):
    page.allow_failed_requests = True
    page.goto("/#/rooms/101")
    find_link(page.get_by_role("group", name="Templates"), "Ventilation").click()
    backtest = find_region(page, "Backtest")
    find_button(page, "Run backtest").click()
    expect(backtest).to_contain_text("Would have fired")
    expect(backtest.get_by_role("img").locator("canvas")).to_be_visible()
    backtest.get_by_role("group", name="Alerts").get_by_role("button").first.click()
    expect(find_node(page, "Ask for air")).to_contain_text("Fired")

    find_field(page, "Try the draft on").select_option("file")
    upload = find_field(page, "CSV or JSON Lines")
    upload.set_input_files({"name": "x.csv", "mimeType": "text/csv", "buffer": b"no table\n"})
    find_button(page, "Run backtest").click()
    expect(backtest.get_by_role("alert")).to_contain_text("A table needs a header")
    upload.set_input_files(ROOT / "examples" / "morning.csv")
    find_button(page, "Run backtest").click()
    expect(backtest).to_contain_text(re.compile(r"Would have fired \d times? on 13 uplinks"))
    find_node(page, "Stale air").click()
    find_field(page, "Average").fill("5000")
    expect(backtest).to_contain_text("The draft has changed since")
    find_button(page, "Run backtest").click()
    expect(backtest).to_contain_text("Would not have fired")


def test_editor_is_operable_by_keyboard(page, site):
    room = site.add_room("Attic", co2=500)

    def focus_with_keyboard(target, key="Tab"):
        target.wait_for()
        for _ in range(80):
            if target.evaluate("it => it === document.activeElement"):
                return
            page.keyboard.press(key)
        pytest.fail(f"the keyboard does not reach {target}")

    def activate_element(target, key="Tab"):
        focus_with_keyboard(target, key)
        page.keyboard.press("Enter")

    def type_into_field(label, text):
        focus_with_keyboard(find_field(page, label))
        page.keyboard.type(text)

    page.goto("/")
    type_into_field("Find a room", "Attic")
    activate_element(find_link(page, "Attic"))
    activate_element(find_link(page, "New flow"))
    activate_element(find_button(page, "+ Average"))
    type_into_field("Average", "800")
    activate_element(find_button(page, "+ Alert"), "Shift+Tab")
    type_into_field("Alert title", "Too stuffy")
    page.keyboard.press("Escape")
    expect(find_node(page, "Alert")).to_be_focused()
    page.keyboard.press("ArrowDown")
    activate_element(find_node(page, "Average"), "Shift+Tab")
    activate_element(find_button(page, "Remove TRUE → Alert"))
    type_into_field("Branch", "F")
    activate_element(find_button(page, "Connect"))
    activate_element(find_button(page, "Save"), "Shift+Tab")
    expect(page).to_have_url(SAVED_FLOW_URL)
    flow = room.get_flow()
    assert [entry["branchType"] for entry in flow["connections"]] == ["TRUE", "FALSE"]
    assert [entry["nodeConfig"]["y"] for entry in flow["nodes"]] == [30, 30, 40]
    assert flow["nodes"][1]["nodeConfig"]["average"] == 800
