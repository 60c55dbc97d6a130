"""Receivers, routes and planned mutes."""

import pytest
from playwright.sync_api import expect

from tests.app.console.api_server import run_api_server
from tests.app.console.locators import find_button, find_field, find_region, find_row, submit_dialog
from tests.support.receivers import HttpReceiver, SmtpReceiver

ROUTES_PATH = "site/notifications/routes"


@pytest.fixture
def site(tmp_path):
    with run_api_server(tmp_path) as site:
        site.send_json("PUT", "site/rooms/12", {"name": "Lab"})
        yield site


@pytest.fixture
def webhook(site):
    with HttpReceiver() as receiver:
        for name in ("facilities", "manager"):
            body = {"url": f"http://{receiver.address}/{name}", "secret": "signing key"}
            site.send_json("PUT", f"site/notifications/receivers/{name}", body)
        yield receiver


def test_email_receiver_is_added_and_gets_a_test_message(page):
    page.goto("/#/notifications")
    expect(find_region(page, "Receivers")).to_contain_text("Nobody is told of alarms")
    with SmtpReceiver() as smtp:
        find_button(page, "Add a receiver").press("Enter")
        for label, text in {
            "Name": "facilities",
            "Send to": "facilities+alarms@example.org",
            "Send from": "sitewatch@example.org",
            "Mail server": "127.0.0.1",
            "Port": str(smtp.port),
        }.items():
            find_field(page, label).fill(text)
        find_field(page, "Encryption").select_option("None")
        find_field(page, "Name").press("Enter")
        find_button(page, "Send a test").click()
        expect(find_row(page, "facilities")).to_contain_text("Test message sent")
        assert len(smtp.get_subjects("facilities+alarms@example.org")) == 1


def test_edit_keeps_address_and_secret_and_a_taken_name_is_refused(page, site, webhook):
    page.goto("/#/notifications")
    find_button(page, "Add a receiver").click()
    find_field(page, "Name").fill("manager")
    find_field(page, "Channel").select_option("webhook")
    find_field(page, "Address").fill(f"http://{webhook.address}/other")
    submit_dialog(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("already a receiver named")
    page.keyboard.press("Escape")

    row = find_row(page, "manager")
    find_button(row, "Edit").click()
    find_field(page, "Most messages a minute (optional)").fill("2,5")
    submit_dialog(page, "Save")
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert site.get_json("site/notifications")["receivers"][1]["perMinute"] == 2.5
    webhook.status = 503
    find_button(row, "Send a test").click()
    expect(row).to_contain_text("Test failedHTTP 503")
    webhook.status = 200
    find_button(row, "Send a test").press("Enter")
    expect(row).to_contain_text("Test message sent")
    [request] = webhook.requests
    assert request.path == "/manager" and "X-Sitewatch-Signature" in request.headers


def test_new_route_precedes_catch_all_and_survives_a_concurrent_change(page, site, webhook):
    page.allow_failed_requests = True
    site.send_json("PUT", ROUTES_PATH, [{"receivers": ["facilities"]}])
    page.goto("/#/notifications/routes")
    find_button(page, "Add a route").click()
    find_field(page, "Critical").check()
    submit_dialog(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("Choose a receiver")
    find_field(page, "facilities").check()
    find_button(page, "Add escalation").click()
    find_field(page.get_by_role("group", name="escalation 1"), "manager").check()
    site.send_json("PUT", ROUTES_PATH, [{"receivers": ["manager"]}])
    submit_dialog(page, "Save")
    expect(find_region(page, "Routes")).to_contain_text("Tell manager.")
    submit_dialog(page, "Overwrite their change")
    expect(find_region(page, "Routes")).to_contain_text("within 15m, tell manager")
    assert site.get_json("site/notifications")["routes"] == [
        {
            "match": {"severity": ["critical"]},
            "receivers": ["facilities"],
            "escalate": [{"after": "15m", "receivers": ["manager"]}],
        },
        {"receivers": ["manager"]},
    ]
    find_button(page, "Move up").click()
    expect(find_region(page, "Routes")).to_contain_text("Never used")


def test_route_form_round_trips_every_field(page, site, webhook):
    route = {
        "match": {
            "severity": ["info"],
            "types": ["CUSTOM_TYPE"],
            "rooms": [12],
            "roomTags": ["cold storage"],
            "sensorTags": ["freezer"],
            "buildings": [1, 2],
            "factories": ["factory-a"],
            "schedules": [{"dayOfWeek": "WEEKEND", "startTime": "08:00", "endTime": "24:00"}],
        },
        "receivers": ["manager"],
        "continue": True,
        "groupWait": "1m",
        "repeatAfter": "never",
        "escalate": [{"after": "2h", "receivers": ["facilities"]}],
        "digestAt": "08:00",
    }
    site.send_json("PUT", ROUTES_PATH, [route])
    expected_routes = site.get_json("site/notifications")["routes"]
    page.goto("/#/notifications/routes")
    find_button(page, "Edit").click()
    submit_dialog(page, "Save")
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert site.get_json("site/notifications")["routes"] == expected_routes


def test_planned_mute_is_edited_in_site_time_zone(page, site):
    site.send_json("PATCH", "site/settings", {"timezone": "Asia/Seoul"})
    site.send_json("PUT", "site/mutes/planned", [{"buildings": [1], "until": "2099-02-01T03:00Z"}])
    [stored_mute] = site.get_json("site/mutes/planned")
    page.goto("/#/notifications/mutes")
    mutes = find_region(page, "Planned mutes")
    expect(mutes).to_contain_text("Active until 2099-02-01 12:00 (Asia/Seoul)")
    find_button(page, "Edit").click()
    find_field(page, "Reason (optional)").fill("Rewiring")
    submit_dialog(page, "Save")
    expect(mutes).to_contain_text("Rewiring")

    find_button(page, "Plan a mute").click()
    find_field(page, "From").fill("2099-03-01T08:00")
    find_field(page, "Until").fill("2099-03-01T07:00")
    find_field(page, "Lab").check()
    submit_dialog(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("must be after")
    find_field(page, "Until").fill("2099-03-01T12:00")
    submit_dialog(page, "Save")
    expect(mutes).to_contain_text("Planned 2099-03-01 08:00 until 2099-03-01 12:00")
    edited_mute, new_mute = site.get_json("site/mutes/planned")
    assert edited_mute == stored_mute | {"comment": "Rewiring"}
    assert new_mute["rooms"] == [12] and new_mute["from"].startswith("2099-03-01T08:00")


def test_telegram_form_saves_trimmed_token_and_chat_id(page):
    bot_token = "123456789:" + "a" * 35
    page.goto("/#/notifications")
    find_button(page, "Add a receiver").click()
    find_field(page, "Name").fill("operator")
    find_field(page, "Channel").select_option("telegram")
    find_field(page, "Bot token").fill(f" {bot_token} ")
    find_field(page, "Chat id").fill("-1001234 ")
    with page.expect_request("**/receivers/operator") as request:
        submit_dialog(page, "Save")
    assert request.value.post_data_json["url"] == f"tgram://{bot_token}/-1001234"
    expect(find_row(page, "operator")).to_be_visible()
    assert bot_token not in page.content()


def test_heartbeat_is_added_and_removed(page, site, webhook):
    page.goto("/#/notifications")
    find_button(page, "Add a monitor").click()
    find_field(page, "Address").fill(f"http://{webhook.address}/heartbeat")
    submit_dialog(page, "Save")
    region = find_region(page, "Heartbeat")
    expect(region).to_contain_text("is called each minute")
    assert site.get_json("site/notifications")["heartbeat"]
    page.once("dialog", lambda dialog: dialog.accept())
    find_button(region, "Remove").click()
    expect(region).to_contain_text("nobody is told")
    assert site.get_json("site/notifications")["heartbeat"] is None
