"""The overview, set-up, alarms and dead letters, in Chromium against the demo."""

import re
import time

from playwright.sync_api import expect

from app.simulation.uplinks import build_uplink
from tests.app.api.harness import build_flow_body
from tests.app.console.locators import (
    find_button,
    find_field,
    find_link,
    find_node,
    find_region,
    find_row,
    submit_dialog,
)
from tests.app.worker.stack import publish_messages
from tests.servers import MosquittoServer, find_free_port

MARKUP = "<script>alert(1)</script><img src=x>"


def test_overview_shows_rooms_factories_and_pipeline(page, site):
    page.goto("/")
    expect(page.get_by_role("article", name="factory-a")).to_contain_text("Safety Score")
    pipeline = page.get_by_role("group", name="Pipeline")
    pipeline.get_by_text("Running").click()
    expect(find_row(page, "Broker of building 1")).to_contain_text("Up")
    page.get_by_label("Find a room").fill("Library")
    expect(page.locator(".room")).to_have_count(1)
    expect(page.get_by_role("article", name="Library").locator("canvas")).to_have_count(3)

    room = site.add_room("Cellar", temperature=12.5)
    page.get_by_label("Find a room").fill("Cellar")
    card = page.get_by_role("article", name="Cellar")
    expect(card).to_contain_text(re.compile("Not watched.*12.5 °C"))
    room.publish_uplink(temperature=13)
    expect(card).to_contain_text("13 °C")
    page.get_by_label("Find a room").fill("nowhere")
    expect(find_region(page, "Rooms")).to_contain_text("No room matches")


def test_no_live_or_safe_badge_while_api_is_unreachable(page):
    page.allow_failed_requests = True
    page.goto("/")
    factory = page.get_by_role("article", name="factory-a")
    expect(factory).to_contain_text("Scored")
    page.locator(".room").first.wait_for()
    page.context.set_offline(True)
    expect(find_region(page, "Rooms").get_by_role("alert")).to_contain_text(
        re.compile("Out of date.*Check that the worker")
    )
    expect(factory.locator(".badge")).to_have_text("Unknown")
    expect(page.locator(".badge.good")).to_have_count(0)
    page.context.set_offline(False)
    expect(page.get_by_role("alert")).to_have_count(0)


def test_setup_pages_edit_brokers_sensors_and_ranges(page, site, start_server):
    page.allow_failed_requests = True
    broker, dev_eui = start_server(MosquittoServer()), "00000000000000b1"
    page.goto("/#/setup/brokers")
    find_row(page, "Building 1").wait_for()
    find_button(page, "Add a broker").click()
    find_field(page, "Name").fill("annex")
    find_field(page, "Address").fill(f"mqtt://127.0.0.1:{find_free_port()}")
    submit_dialog(page, "Connect")
    expect(page.get_by_role("alert")).to_contain_text("Cannot use this broker")
    find_field(page, "Address").fill(broker.url)
    submit_dialog(page, "Connect")
    expect(find_row(page, "annex")).to_contain_text("Connected")

    find_link(page, "watch the sensors appear").click()
    publish_messages(
        broker, [build_uplink(dev_eui, time.time(), {"humidity": 40}, name="newcomer")]
    )
    find_button(find_row(page, "newcomer"), re.compile("Assign|Edit")).click()
    find_field(page, "Room").select_option("new")
    find_field(page, "Name of the new room").fill("Annex hall")
    submit_dialog(page, "Save")
    expect(find_link(find_row(page, "newcomer"), "Annex hall")).to_be_visible()
    find_link(page, "Rooms").click()
    find_button(find_row(page, "Annex hall"), "Edit").click()
    find_field(page, "Name").fill("Annex lobby")
    submit_dialog(page, "Save")
    expect(find_row(page, "Annex lobby")).to_be_visible()

    find_link(page, "Ranges").click()
    find_button(find_row(page, "Pressure"), "Edit").click()
    find_field(page, "Lowest").fill("2000")
    submit_dialog(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("“Lowest” must not be above “Highest”")
    find_field(page, "Lowest").fill("800")
    submit_dialog(page, "Save")
    expect(find_row(page, "Pressure")).to_contain_text("800 to 1260 hPa")
    find_button(find_row(page, "Pressure"), "Reset").click()
    expect(find_row(page, "Pressure")).to_contain_text("300 to 1260")
    find_button(page, "Add a sensor's range").click()
    find_field(page, "Sensor id").fill(dev_eui)
    find_field(page, "Highest").fill("60")
    submit_dialog(page, "Save")
    expect(find_row(page, "newcomer")).to_contain_text("up to 60 °C")
    assert site.get_json(f"site/sensors/{dev_eui}")["ranges"] == {
        "temperature": {"min": None, "max": 60}
    }

    find_link(page, "Brokers").click()
    find_button(find_row(page, "annex"), "Edit").click()
    find_field(page, "Topics").fill("application/#\nother/#\n")
    submit_dialog(page, "Save")
    expect(find_row(page, "annex")).to_contain_text("application/#, other/#")
    page.once("dialog", lambda dialog: dialog.accept())
    find_button(find_row(page, "annex"), "Delete").click()
    expect(find_row(page, "annex")).to_have_count(0)


def test_alarm_is_explained_acknowledged_and_muted(page, site):
    room = site.add_room("Vault", co2=500)
    room.add_flow(build_flow_body())
    room.publish_until(lambda: room.get_state()["alarms"], co2=1234)
    page.goto("/#/alarms")
    alarm = page.locator(".alarm").filter(has_text="Vault")
    find_button(alarm, "Acknowledge").click()
    expect(alarm).to_contain_text("Acknowledged")
    find_link(alarm, "Open a window").click()
    expect(find_region(page, "Why it opened")).to_contain_text(re.compile("1234 ppm.*1150"))
    expect(find_region(page, "Timeline")).to_contain_text("Acknowledged by user 1")

    find_button(page, "Mute sensor").click()
    submit_dialog(page, "Mute")
    expect(find_button(page, "Unmute sensor")).to_be_visible()
    assert [mute.get("devEui") for mute in site.get_json("site/mutes")] == [room.dev_eui]


def test_markup_in_names_and_dead_letters_is_escaped(page, site):
    room = site.add_room(MARKUP, sensor_name="<script>", co2=500)
    body = build_flow_body({"unit": MARKUP}, flowName=MARKUP)
    body["nodes"][1]["nodeName"] = body["nodes"][2]["nodeConfig"]["alertTitle"] = MARKUP
    flow_id = room.add_flow(body)
    room.publish_until(lambda: room.get_state()["alarms"], co2=1234)
    publish_messages(site.broker, [("application/1/device/00000000000000b2/event/up", MARKUP)])

    for path, locator in {
        "": find_link(page, MARKUP).first,
        "setup/sensors": find_row(page, room.dev_eui).get_by_text("<script>", exact=True),
        "alarms": page.get_by_text(f"{MARKUP} · <script>"),
        f"rooms/{room.id}": find_link(find_region(page, "Flows"), MARKUP),
        f"rooms/{room.id}/flows/{flow_id}": find_node(page, MARKUP),
        "dead-letters": page.locator(".letter").filter(has_text=MARKUP),
    }.items():
        page.goto(f"/#/{path}")
        expect(locator).to_be_visible()
        expect(page.locator("main script, main img")).to_have_count(0)
    expect(locator).to_contain_text("Invalid json")
    locator.click()
    expect(locator.get_by_text(MARKUP, exact=True)).to_be_visible()


def test_pages_do_not_overflow_mobile_viewport(page, site):
    page.set_viewport_size({"width": 360, "height": 740})
    flow_id = site.get_json("site/rooms/101/state")["flows"][0]["flowId"]
    for path, ready_selector in {
        "": ".room canvas",
        "rooms/101": "canvas",
        "alarms": ".alarm, .empty:not(.loading)",
        "alarms?state=all": ".alarm",
        "reports": ".report-form",
        "notifications": "td",
        "notifications/routes": ".list",
        "setup/brokers": "td",
        "dead-letters": ".letter, .empty:not(.loading)",
        "setup/sensors": "td",
        f"rooms/101/flows/{flow_id}": ".node",
    }.items():
        page.goto("about:blank")  # or the previous page could match `ready_selector`
        page.goto(f"/#/{path}")
        page.locator(ready_selector).first.wait_for()
        overflow_script = """all => all
            .filter(it => it.scrollWidth > it.clientWidth)
            .flatMap(it => [...it.querySelectorAll("*")])
            .filter(it => it.getBoundingClientRect().right > innerWidth)
            .map(it => it.outerHTML.slice(0, 100))"""
        assert page.locator("html, section .table").evaluate_all(overflow_script) == [], path
    page.locator(".node.ALERT").last.click()
    expect(find_field(page, "Alert title")).to_be_editable()


def test_unknown_url_and_insufficient_role_show_guidance(page):
    page.allow_failed_requests = True
    for path in ("nowhere", "rooms/101/flows/999999"):
        page.goto(f"/#/{path}")
        find_link(page, "Go to the overview").click()
        find_region(page, "Rooms").wait_for()
    find_button(page, "User 1 · Admin").click()
    find_field(page, "Role").select_option("NORMAL")
    submit_dialog(page, "Sign in")
    expect(find_link(page, "Set-up")).to_have_count(0)
    expect(page.get_by_role("article", name="factory-a")).to_contain_text("Scored")
    page.goto("/#/setup")
    expect(page.get_by_role("main")).to_contain_text("This page is for admins")
