"""The alarm list and the page of one alarm."""

import re
import time

import pytest
from playwright.sync_api import expect

from bridges.control_store.deliveries import DeliveryHistorySink
from domain.records.notifications import DeliveryReceipt
from tests.app.api.harness import DEV_EUI, build_alarm
from tests.app.console.api_server import run_api_server
from tests.app.console.locators import (
    find_button,
    find_field,
    find_link,
    find_region,
    submit_dialog,
)


@pytest.fixture
def site(tmp_path):
    now = time.time()
    with run_api_server(tmp_path) as site:
        site.send_json("PUT", "site/rooms/12", {"name": "Lab"})
        site.send_json("PUT", "site/rooms/13", {"name": "Hall"})
        site.send_json("PATCH", f"site/sensors/{DEV_EUI}", {"roomId": 12, "name": "Freezer 1"})
        freezer = {"title": "Freezer is warm", "severity": "critical", "dev_eui": DEV_EUI}
        site.store_alarms(
            build_alarm("freezer", now - 600, **freezer),
            build_alarm("air", now - 60, room_id=13),
            build_alarm("past", now - 7200, title="Door is open", flow_id="door"),
            build_alarm(
                "past", now - 3600, now - 7200, reason="removed", trace=[{"reason": "removed"}]
            ),
        )
        yield site


def test_list_leads_with_worst_alarm_and_keeps_filters_in_url(page):
    page.goto("/#/alarms")
    titles = page.locator(".alarm strong")
    expect(titles).to_have_text(["Freezer is warm", "Open a window"])
    find_field(page, "Severity").select_option("info")
    expect(titles).to_have_text(["Open a window"])
    find_field(page, "Severity").select_option("")
    expect(titles).to_have_count(2)
    find_field(page, "Room").select_option("Lab")
    expect(titles).to_have_text(["Freezer is warm"])
    find_field(page, "Show").focus()
    page.keyboard.press("ArrowDown")
    expect(titles).to_have_text(["Door is open"])
    expect(find_field(page, "Show")).to_be_focused()

    page.reload()
    find_link(page, "Door is open").click()
    expect(find_region(page, "Timeline")).to_contain_text("The cause may still be there")
    expect(page.get_by_role("main")).not_to_contain_text("cannot be shown")


def test_linked_alarm_shows_deliveries_and_takes_a_note_on_a_phone(page, site):
    now, alarm_ids = time.time(), {"item": "freezer"}
    receipts = [
        DeliveryReceipt("facilities", "opened", now - 590, "failed", alarm_ids, "HTTP 503"),
        DeliveryReceipt("manager", "escalation", now - 300, "delivered", alarm_ids),
    ]
    site.portal.call(DeliveryHistorySink(site.services.store).write, receipts)
    page.set_viewport_size({"width": 360, "height": 640})
    page.goto("/#/alarms?id=freezer")
    expect(page.get_by_role("heading", name="Lab · Freezer 1")).to_be_visible()
    expect(find_button(page, "Acknowledge")).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") == 360

    find_field(page, "Note (optional)").fill("<b>On my way</b>")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(find_region(page, "Timeline").get_by_role("listitem")).to_have_text(
        [
            re.compile("^Opened"),
            re.compile("^Alarm message to facilities.*HTTP 503.*Failed"),
            re.compile("^Escalation to manager.*Delivered"),
            re.compile("^Acknowledged by user 1<b>On my way</b>"),
        ]
    )
    assert site.get_json("site/alarms/freezer")["acknowledgementNote"] == "<b>On my way</b>"

    find_field(page, "Note (optional)").fill("Still warm")
    find_button(page, "Acknowledge again").click()
    expect(find_field(page, "Note (optional)")).to_be_empty()
    assert site.get_json("site/audit")[0]["details"] == {"note": "Still warm"}


def test_alarm_is_muted_and_closed(page, site):
    page.goto("/#/alarms?id=freezer")
    expect(find_region(page, "Timeline")).to_contain_text("No message about this alarm")
    find_button(page, "Mute room").click()
    find_field(page, "For").select_option("8 hours")
    find_field(page, "Mute critical alarms too").check()
    submit_dialog(page, "Mute")
    expect(find_button(page, "Unmute room")).to_be_visible()
    [mute] = site.get_json("site/mutes")
    assert mute["includeCritical"] and 7 < (mute["until"] - time.time()) / 3600 <= 8

    page.once("dialog", lambda dialog: dialog.accept())
    find_button(page, "Close alarm").click()
    expect(find_region(page, "Timeline")).to_contain_text("closed by hand")
    find_link(page, "← Alarms").click()
    expect(find_region(page, "Muted")).to_contain_text("Lab")
    find_button(page, "Unmute room").click()
    expect(find_region(page, "Muted")).to_have_count(0)


def test_unknown_alarm_links_to_open_alarms(page):
    page.allow_failed_requests = True
    page.goto("/#/alarms?id=unknown")
    find_link(page, "See the open alarms").click()
    expect(page.locator(".alarm")).to_have_count(2)
