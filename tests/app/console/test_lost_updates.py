"""No edit is lost, and no click or retry has a side effect. In Chromium against the demo."""

from playwright.sync_api import expect

from tests.app.api.harness import build_flow_body
from tests.app.console.locators import (
    find_button,
    find_field,
    find_flow_state,
    find_link,
    find_node,
    find_row,
    submit_dialog,
)
from tests.app.console.test_editor import SAVED_FLOW_URL
from tests.support.polling import wait_until


def get_threshold(room):
    return room.get_flow()["nodes"][1]["nodeConfig"]["threshold"]


def test_concurrent_change_or_deletion_keeps_draft(page, site):
    page.allow_failed_requests = True
    room = site.add_room("Shared draft", co2=500)
    path = f"rule/rooms/{room.id}/flows/{room.add_flow(build_flow_body())}"
    page.goto(f"/#/{path.removeprefix('rule/')}")
    find_field(page, "Flow name").fill("Mine")
    site.send_json("PUT", path, build_flow_body({"threshold": 500}))
    find_button(page, "Save").click()
    expect(page.get_by_role("alert")).to_contain_text("changed elsewhere")
    expect(find_flow_state(page)).to_contain_text("Draft")
    assert get_threshold(room) == 500

    find_button(page, "Load their version").click()
    expect(find_node(page, "co2 high")).to_contain_text("> 500 ppm")
    expect(page.get_by_role("alert")).to_have_count(0)
    find_button(page, "Undo").click()
    expect(find_field(page, "Flow name")).to_have_value("Mine")

    site.send_json("PUT", path, build_flow_body({"threshold": 600}))
    find_button(page, "Overwrite their change").click()
    wait_until(lambda: get_threshold(room) == 1150)
    site.send_json("DELETE", path)
    expect(page.get_by_role("alert")).to_contain_text("removed from the room")
    find_button(page, "Save as a new flow").click()
    expect(page.get_by_role("alert")).to_have_count(0)
    assert room.get_flow()["flowName"] == "Mine"


def test_first_save_survives_lost_response_and_typing(page, site):
    page.allow_failed_requests = True
    room, requests = site.add_room("Lost response", co2=500), []
    page.goto(f"/#/rooms/{room.id}")
    find_link(page.get_by_role("group", name="Templates"), "Ventilation").click()
    page.route(f"**/rule/rooms/{room.id}/flows", lambda route: requests.append(route))

    def save_and_hold_request():
        with page.expect_request(f"**/rule/rooms/{room.id}/flows"):
            find_button(page, "Save").click()
        return wait_until(lambda: page.evaluate("true") and requests and requests.pop())

    first_request = save_and_hold_request()
    assert first_request.fetch().status == 201
    first_request.abort()
    expect(page.get_by_role("status")).to_contain_text("does not answer")
    find_field(page, "Flow name").fill("Second attempt")
    second_request = save_and_hold_request()
    find_field(page, "Description").fill("Typed while saving")
    second_request.continue_()
    expect(page.get_by_role("status")).to_contain_text("Saved")
    expect(page).to_have_url(SAVED_FLOW_URL)
    assert room.get_flow()["flowName"] == "Second attempt"
    expect(find_field(page, "Description")).to_have_value("Typed while saving")

    other_id, chosen_id = [
        site.send_json("POST", "site/rooms", {"name": name})["roomId"]
        for name in ("Added elsewhere", "Added here")
    ]
    flow_id = room.get_flow()["flowId"]
    find_button(page, "Runs in 1 room").click()
    find_field(page, "Added here").check()
    site.send_json("PUT", f"site/flows/{flow_id}/rooms", {"roomIds": [room.id, other_id]})
    submit_dialog(page, "Save")
    expect(find_button(page, "Runs in 3 rooms")).to_be_visible()
    for room_id in (other_id, chosen_id):
        site.send_json("DELETE", f"site/rooms/{room_id}")


def test_dialog_keeps_input_on_conflict_and_revives_nothing(page, site):
    page.allow_failed_requests = True
    path = f"site/rooms/{site.send_json('POST', 'site/rooms', {'name': 'Contested'})['roomId']}"
    page.goto("/#/setup/rooms")
    page.get_by_label("Find a room").fill("Contested")
    find_button(find_row(page, "Contested"), "Edit").click()
    find_field(page, "Name").fill("My name")
    site.send_json("PUT", path, {"name": "Their name"})
    submit_dialog(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("Someone else has changed this")
    expect(find_row(page, "Contested")).to_have_count(0)  # The dialog outlives its row.
    expect(find_field(page, "Name")).to_have_value("My name")
    assert site.get_json(path)["name"] == "Their name"

    site.send_json("DELETE", path)
    submit_dialog(page, "Overwrite their change")
    expect(page.get_by_role("alert")).to_contain_text("There is no room")
    assert site.http.get(path).status_code == 404
    page.goto("/#/rooms/7777")
    expect(page.get_by_role("alert")).to_contain_text("There is no room 7777")
    expect(find_button(page, "Mute room")).to_have_count(0)


def test_double_click_resets_one_range(page, site):
    path = f"site/sensors/{site.add_room('Ranges', sensor_name='ranged', co2=500).dev_eui}"
    for metric in ("co2", "humidity", "tvoc"):
        site.send_json("PUT", f"{path}/ranges/{metric}", {"max": 9000})
    page.set_viewport_size({"width": 1360, "height": 2000})
    page.goto("/#/setup/ranges")
    find_button(find_row(page, "ranged").first, "Reset").hover()
    for click_count in (1, 2):
        page.mouse.down(click_count=click_count)
        page.mouse.up(click_count=click_count)
        expect(find_row(page, "ranged")).to_have_count(2)
    page.reload()
    expect(find_row(page, "ranged")).to_have_count(2)
