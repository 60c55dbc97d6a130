"""Receivers, routes, planned mutes and acknowledgements through the API."""

import time

import pytest

from bridges.control_store.alarms import record_alarms
from bridges.control_store.apply import apply_site
from bridges.control_store.entries import export_site
from domain.settings.stages import StageSettings
from domain.site.spec import SiteSpec
from domain.times import format_time
from tests.support.notifications import build_alarm
from tests.support.receivers import HttpReceiver

PATH = "/api/site/notifications"
SECRET_URL = "http://127.0.0.1:9/very-secret"


async def test_secrets_are_hidden_and_survive_a_round_trip(api):
    assert "no receiver" in (await api.get_json("/api/site/health"))["warnings"][0]
    await api.send_json(
        "PUT", f"{PATH}/receivers/ops", {"url": SECRET_URL, "secret": "very-secret"}
    )
    await api.send_json("PUT", f"{PATH}/heartbeat", {"url": SECRET_URL})
    listing = await api.get_json(PATH)
    references = {key: listing["receivers"][0][key] for key in ("url", "secret")}
    await api.send_json("PUT", f"{PATH}/receivers/ops", references | {"perMinute": 5})
    with api.services.store.begin_read() as db:
        exported = export_site(db)

    assert "very-secret" not in str([listing, exported, await api.get_json("/api/site/audit")])
    assert not apply_site(api.services.store, SiteSpec(**exported), StageSettings()).changes
    site = await api.refresh_site()
    assert site.notifications.receivers["ops"].url == site.notifications.heartbeat.url == SECRET_URL
    assert site.webhook_receivers == {"ops"}
    assert (await api.get_json("/api/site/health"))["warnings"] == []

    exported["notifications"]["heartbeat"]["url"] = f"{SECRET_URL}2"
    changes = apply_site(api.services.store, SiteSpec(**exported), StageSettings()).changes
    assert changes and "very-secret" not in str(changes)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("very-secret", "must be a URL"),
        ("syslog://very-secret", "own machine"),
        ("nothing://very-secret", "supported service"),
        ("json://127.0.0.1:9/very-secret?%74emplate=file", "local file"),
    ],
)
async def test_invalid_url_is_refused_without_being_quoted(api, url, cause):
    response = await api.put(f"{PATH}/receivers/ops", json={"url": url})
    assert response.status_code == 400
    assert cause in response.text and "very-secret" not in response.text


async def test_routes_must_name_known_receivers_and_filters(api):
    await api.send_json("PUT", f"{PATH}/receivers/facilities", {"url": "${URL}"})
    for route, cause in (
        ({"receivers": ["facilites"]}, "no receiver facilites; did you mean facilities?"),
        ({"receivers": [], "match": {"room": [1]}}, "routes.0.match.room"),
        ({"receivers": [], "repeatAfter": "15"}, "must be a duration"),
    ):
        response = await api.put(f"{PATH}/routes", json=[route])
        assert response.status_code == 400 and cause in response.text
    routes = [{"receivers": ["facilities"], "continue": True}, {"receivers": []}]
    await api.send_json("PUT", f"{PATH}/routes", routes)
    assert (await api.get_json(PATH))["routes"] == routes
    assert (await api.delete(f"{PATH}/receivers/facilities")).status_code == 409


async def test_only_an_admin_sets_a_receiver(api):
    headers = {"X-User-Role": "NORMAL"}
    response = await api.put(f"{PATH}/receivers/ops", json={"url": SECRET_URL}, headers=headers)
    assert response.status_code == 403


async def test_test_message_reports_the_cause_of_a_failure(api):
    with HttpReceiver() as http:
        await api.send_json("PUT", f"{PATH}/receivers/ops", {"url": f"http://{http.address}/hook"})
        await api.send_json("PUT", f"{PATH}/receivers/unset", {"url": "${UNSET_URL}"})
        assert (await api.send_json("POST", f"{PATH}/receivers/ops/test"))["ok"]
        http.status = 503
        assert (await api.send_json("POST", f"{PATH}/receivers/ops/test"))["error"] == "HTTP 503"
    assert [body["type"] for body in http.get_bodies("/hook")] == ["TEST"]
    assert "UNSET_URL" in (await api.send_json("POST", f"{PATH}/receivers/unset/test"))["error"]
    assert (await api.post(f"{PATH}/receivers/none/test")).status_code == 404


async def test_mutes_and_acknowledgements_reach_the_site_snapshot(api):
    mutes = [{"rooms": [1], "from": "2030-01-01T08:00:00Z", "until": "2030-01-01T09:00:00Z"}]
    await api.send_json("PUT", "/api/site/mutes/planned", mutes)
    mute = {"until": format_time(time.time() + 60), "includeCritical": True}
    await api.send_json("PUT", "/api/site/mutes/rooms/2", mute)
    with api.services.store.begin_write() as db:
        record_alarms(db, [build_alarm()])
    for note in ("On my way", "Door was open"):
        await api.send_json("POST", "/api/site/alarms/a/acknowledge", {"note": note})

    site = await api.refresh_site()
    assert await api.get_json("/api/site/mutes/planned") == mutes
    assert (len(site.mutes), site.critical_muted_rooms) == (1, {2})
    assert site.acknowledgements["a"].note == "Door was open"
    assert (await api.get_json("/api/site/alarms/a"))["acknowledgementNote"] == "On my way"
