"""Nothing unverified is green, and a bad record spoils one row. In Chromium against the demo."""

import re

import pytest
from playwright.sync_api import expect

from tests.app.api.harness import build_flow_body
from tests.app.console.locators import find_link, find_region
from tests.app.console.site import RoomClient
from tests.support.polling import wait_until


def modify_responses(page, url_pattern, modify_body):
    """Pass the JSON body of each response for `url_pattern` through `modify_body`, in place."""

    def handle_route(route):
        body = route.fetch().json()
        modify_body(body)
        route.fulfill(json=body)

    page.route(url_pattern, handle_route)


@pytest.fixture(autouse=True)
def remove_routes(page):
    yield
    page.unroute_all(behavior="ignoreErrors")


def test_card_shows_worst_sensor_invalid_reading_and_alarm_progress(page, site):
    room = site.add_room("Two sensors", sensor_name="window", co2=2400, door=1)
    other_sensor = RoomClient(site, room.id, "desk")
    site.send_json("PATCH", f"site/sensors/{other_sensor.dev_eui}", {"roomId": room.id})
    other_sensor.publish_until(lambda: len(room.get_state()["readings"]) == 4, co2=450, door=0)
    page.goto("/")
    page.get_by_label("Find a room").fill("Two sensors")
    card = page.get_by_role("article", name="Two sensors")
    expect(card).to_contain_text(re.compile("Not watched.*450 to 2400 ppm.*Open"))
    other_sensor.publish_uplink(co2=65535)
    expect(card.locator(".badge")).to_have_text("Invalid reading")

    find_link(card, "Two sensors").click()
    sensors = find_region(page, "Sensors").get_by_role("article")
    expect(sensors.filter(has_text="window")).to_contain_text(re.compile("2400 ppm.*Open"))
    expect(sensors.filter(has_text="desk")).to_contain_text(re.compile("65,535 ppm.*Invalid"))
    room.add_flow(build_flow_body())
    room.publish_until(lambda: room.get_state()["alarms"], co2=2400)
    site.send_json("POST", f"site/alarms/{room.get_state()['alarms'][0]['id']}/acknowledge")
    room.publish_uplink(co2=500)
    expect(page.get_by_role("group", name="State of the room")).to_have_text(
        "Acknowledged, clearing"
    )


def test_nothing_is_green_while_pipeline_makes_no_progress(page, site):
    wait_until(lambda: site.get_json("site/health")["isProgressing"], 60)
    page.goto("/")
    pipeline = page.get_by_role("group", name="Pipeline").locator("summary")
    expect(pipeline).to_contain_text("Running")
    expect(page.locator(".room .badge.good").first).to_have_text("Live")
    stopped = {"status": "degraded", "down": ["progress:agents"], "isProgressing": False}
    modify_responses(page, "**/api/site/health", lambda health: health.update(stopped))
    expect(pipeline).to_contain_text("Not processing")
    expect(page.locator(".room .badge.good")).to_have_count(0)


def test_factory_names_its_causes_and_age_of_its_readings(page):
    def report_fire(factories):
        [factory] = factories
        factory["factory_state"] = {"fire_score": 0.97, "fall_score": 0.1}
        factory["last_factory_state_at"] = "2020-01-01T00:00:00Z"
        causes = {"ai_event_rate": 0.97, "data_freshness": "stale_over_300s"}
        top_causes = [{"field": name, "value": it, "source": "gate"} for name, it in causes.items()]
        factory["risk"] = (factory["risk"] or {}) | {"top_causes": top_causes}

    page.goto("/")
    factory = page.get_by_role("article", name="factory-a")
    expect(factory).to_contain_text("Scored")
    modify_responses(page, "**/api/site/factories", report_fire)
    expect(factory).to_contain_text(
        re.compile(r"Fire score 0.97.*Data older than 5 min.*Last readings \d+ d ago")
    )


def test_unreadable_record_spoils_only_its_own_card(page):
    def corrupt_first_room(overview):
        overview["rooms"][0] |= {"condition": "alarm", "alarms": None}

    modify_responses(page, "**/api/site/overview?*", corrupt_first_room)
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto("/")
    rooms = find_region(page, "Rooms")
    expect(rooms.get_by_text("This cannot be shown")).to_have_count(1)
    expect(rooms.get_by_role("article").nth(3)).to_be_visible()
    page.unroute_all(behavior="ignoreErrors")
    expect(rooms.get_by_text("This cannot be shown")).to_have_count(0)


def test_alarm_of_switched_off_flow_is_listed_as_cleared(page, site):
    room = site.add_room("Switched off", co2=500)
    flow_id = room.add_flow(build_flow_body())
    room.publish_until(lambda: room.get_state()["alarms"], co2=1234)
    site.send_json("PATCH", f"rule/rooms/{room.id}/flows/{flow_id}/active", {"isActive": False})
    room.publish_until(lambda: not room.get_state()["alarms"], co2=1234)
    page.goto(f"/#/rooms/{room.id}")
    find_link(page, "Past alarms").click()
    page.get_by_role("link", name="Open a window").click()
    expect(page.get_by_text("CO₂ 1234 ppm is > 1150")).to_be_visible()
    expect(page.get_by_text("This cannot be shown")).to_have_count(0)
