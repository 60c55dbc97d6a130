"""Routes for short rules, coverage, site settings, bulk changes and the sheet."""

from datetime import date

from tests.app.api.harness import DEV_EUI

RULE = {
    "title": "Stale air",
    "when": "co2 > limit",
    "roomTags": ["lab"],
    "parameters": {"limit": 1000},
}


async def get_limits(api):
    site = await api.refresh_site()
    return {room_id: flows[0].conditions[0].limit for room_id, flows in site.flows.items()}


async def test_rule_follows_edits_tags_and_parameters(api_on_each_database):
    api = api_on_each_database
    await api.put("/api/site/rooms/1", json={"tags": ["Lab"]})
    await api.put("/api/site/rooms/2", json={"parameters": {"limit": 1400}})
    assert (await api.post("/api/site/preview-rule", json=RULE)).json()["roomIds"] == [1]
    rule = (await api.post("/api/site/rules", json=RULE)).json()
    assert rule["id"] == "stale-air" and await get_limits(api) == {1: 1000}
    await api.put("/api/site/rooms/2", json={"tags": ["lab"]})
    assert await get_limits(api) == {1: 1000, 2: 1400}
    assert (await api.post("/api/site/rules", json=rule)).status_code == 409
    await api.put("/api/site/rules/stale-air", json=rule | {"parameters": {"limit": 900}})
    assert await get_limits(api) == {1: 900, 2: 1400}
    assert (await api.delete("/api/site/rules/stale-air")).status_code == 204
    assert await get_limits(api) == {} and await api.get_json("/api/site/rules") == []


async def test_invalid_rule_is_rejected(api):
    response = await api.post("/api/site/rules", json=RULE | {"when": "co3 > 1"})
    assert response.status_code == 400
    assert response.json()["errors"] == [
        {"field": "when", "message": "at column 1: unknown name co3; did you mean co2?"}
    ]
    assert (await api.post("/api/site/rules", json=RULE | {"roomTag": "a"})).status_code == 400


async def test_coverage_uses_reported_metrics(api):
    await api.add_sensor(1, temperature=20)
    await api.post("/api/site/rules", json=RULE | {"roomTags": []})
    assert await api.get_json("/api/site/coverage") == {
        "unwatchedRoomIds": [1],
        "unwatchedSensorIds": [DEV_EUI],
        "unmatchedFlowIds": [],
        "unreportedMetrics": {"stale-air": ["co2"]},
    }


async def test_timezone_and_holidays_apply_live(api):
    await api.post("/api/site/rules", json=RULE | {"roomTags": []})
    await api.patch("/api/site/settings", json={"holidays": {"country": "kr"}})
    settings = (await api.patch("/api/site/settings", json={"timezone": "asia/seoul"})).json()
    assert (settings["timezone"], settings["holidays"]["country"]) == ("Asia/Seoul", "KR")
    assert date(2026, 3, 2) in (await api.refresh_site()).flows[99][0].holidays
    response = await api.patch("/api/site/settings", json={"holidays": {"country": "XX"}})
    assert response.status_code == 400


async def test_bulk_change_is_atomic_and_replacement_reaches_workers(api):
    changes = [{"devEui": "a", "roomId": 1, "tags": ["x"]}, {"devEui": "b", "reference": "out"}]
    invalid_changes = [*changes, {"devEui": "c", "reference": "out"}]
    assert (await api.patch("/api/site/sensors", json=invalid_changes)).status_code == 409
    assert await api.get_json("/api/site/sensors") == []
    assert (await api.patch("/api/site/sensors", json=changes)).status_code == 204
    await api.post("/api/site/sensor-replacements", json={"oldDevEui": "a", "newDevEui": "c"})
    site = await api.refresh_site()
    assert (site.room_id_by_sensor, site.replaced_sensors) == ({"c": 1}, {"a"})
    assert site.get_sensor("c").tags == {"x"}


async def test_metric_that_a_rule_reads_cannot_be_removed(api):
    await api.put("/api/site/sensors/a/ranges/radon", json={"min": 0})
    await api.post("/api/site/rules", json={"id": "radon", "when": "radon > 300"})
    assert (await api.delete("/api/site/sensors/a/ranges/radon")).status_code == 409


async def test_sheet_upload_and_download(api):
    async def upload_sheet(content, **params):
        return await api.post("/api/site/sheet/upload", files={"file": content}, params=params)

    assert (await upload_sheet(b"Room id\nx\n")).json()["errors"][0]["row"] == 2
    assert not (await upload_sheet(b"Room id\n5\n", dryRun=True)).json()["applied"]
    assert await api.get_json("/api/site/rooms") == []
    assert (await upload_sheet(b"Room id,Sensor\n5,a\n")).json()["applied"]
    workbook = await api.get("/api/site/sheet", params={"format": "xlsx"})
    assert (await upload_sheet(workbook.content)).json()["changes"] == []


async def test_backtest_of_draft_rule_uses_room_parameters(api):
    await api.put("/api/site/rooms/1", json={"parameters": {"limit": 1400}})
    await api.refresh_site()
    form = {"kind": "rule", "flow": '{"id": "air", "when": "co2 > limit"}'}
    recording = b"time,co2\n2027-01-04T00:00:00Z,1200\n2027-01-04T00:05:00Z,1500\n"
    response = await api.post(
        "/api/site/rooms/1/backtest/upload", data=form, files={"file": recording}
    )
    assert [alert["steps"][1]["value"] for alert in response.json()["alerts"]] == [1500]
