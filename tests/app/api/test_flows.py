"""Flow, schedule and template routes, as called by clients of the replaced rule engine."""

import asyncio
from collections import Counter
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from bridges.control_store.apply import apply_site
from domain.site.spec import SiteSpec
from tests.app.api.harness import build_flow_body, build_schedule_body, get_status_and_code

ROOM_PATH = "/api/rule/rooms/12"
TEMPLATES_PATH = "/api/rule/templates"
CO2_META_INFO = {
    "measurementType": "CO2",
    "displayName": "Carbon dioxide",
    "description": "Carbon dioxide in parts per million",
    "symbol": "ppm",
}
INVALID_WINDOW = {"nodeType": "AVERAGE", "average": 900, "windowSec": -8}
FLOW_NOT_FOUND = (404, "FLOW_NOT_FOUND")
LIMIT_EXCEEDED = (409, "ACTIVE_FLOW_LIMIT_EXCEEDED")


def build_schedule_batch(*schedules):
    return {"flowScheduleRequestList": list(schedules)}


async def test_flow_create_read_replace_deactivate_and_delete(api_on_each_database):
    api = api_on_each_database
    await api.add_sensor(12, co2=800.0)
    assert await api.get_json(f"{ROOM_PATH}/flows/form") == {
        "roomId": 12,
        "sensorMetaInfoList": [CO2_META_INFO],
    }
    created = await api.post(f"{ROOM_PATH}/flows", json=build_flow_body(unknown="ignored"))
    assert (created.status_code, list(created.json())) == (201, ["flowId"])
    flow_id = created.json()["flowId"]
    path = f"{ROOM_PATH}/flows/{flow_id}"

    flow = await api.get_json(path)
    timestamps = {name: flow[name] for name in ("createdAt", "updatedAt")}
    metadata = {"flowId": flow_id, "flowName": "Stale air", "isActive": True} | timestamps
    assert flow == metadata | {
        "roomId": 12,
        "sensorMetaInfos": [CO2_META_INFO],
        "nodes": [node | {"nodeId": -node["nodeId"]} for node in build_flow_body()["nodes"]],
        "connections": [
            {
                "connectionId": index,
                "sourceNodeId": index,
                "targetNodeId": index + 1,
                "branchType": "TRUE",
            }
            for index in (1, 2)
        ],
    }
    assert await api.get_json(f"{ROOM_PATH}/flows") == {
        "flowResponseList": [metadata | {"scheduleCount": 0}]
    }

    await api.send_json("POST", f"{path}/schedules", build_schedule_batch(build_schedule_body()))
    assert (await api.put(path, json=flow | {"description": "New"})).status_code == 204
    [summary] = (await api.get_json(f"{ROOM_PATH}/flows"))["flowResponseList"]
    assert (summary["description"], summary["scheduleCount"]) == ("New", 1)
    assert summary["createdAt"] == flow["createdAt"] < summary["updatedAt"]

    assert len((await api.refresh_site()).flows[12]) == 1
    for _ in range(2):
        assert (await api.patch(f"{path}/active", json={"isActive": False})).status_code == 204
    assert not (await api.refresh_site()).flows
    assert (await api.delete(path)).status_code == 204
    assert get_status_and_code(await api.get(path)) == FLOW_NOT_FOUND
    assert await api.add_flow(12) > flow_id


async def test_timestamps_use_site_timezone_without_offset(api):
    apply_site(api.services.store, SiteSpec(timezone="Asia/Seoul"), api.services.settings)
    await api.refresh_site()
    text = (await api.get_json(f"{ROOM_PATH}/flows/{await api.add_flow(12)}"))["createdAt"]
    seoul = ZoneInfo("Asia/Seoul")
    created = datetime.strptime(text, "%Y-%m-%dT%H:%M:%S.%f").replace(tzinfo=seoul)
    assert abs(datetime.now(seoul) - created) < timedelta(hours=1)


async def test_all_validation_errors_are_returned_with_request_node_ids(api):
    body = build_flow_body(INVALID_WINDOW)
    body["connections"].append({"sourceNodeId": -3, "targetNodeId": -2})
    response = await api.post(f"{ROOM_PATH}/flows", json=body)
    assert get_status_and_code(response) == (400, "FLOW_VALIDATION_FAILED")
    errors = response.json()["errors"]
    assert (errors[0]["nodeId"], errors[0]["field"]) == (-2, "nodeConfig.windowSec")
    assert (errors[-1].keys(), errors[-1]["field"]) == ({"field", "message"}, "connections")
    assert await api.get_json(f"{ROOM_PATH}/flows") == {"flowResponseList": []}


async def test_field_constraint_violation_returns_default_error_body(api):
    for field, value in [
        ("flowName", " "),
        ("flowName", "x" * 51),
        ("description", "x" * 256),
        ("isActive", None),
        ("nodes", []),
        ("connections", []),
    ]:
        body = (
            await api.post(f"{ROOM_PATH}/flows", json=build_flow_body() | {field: value})
        ).json()
        assert body.pop("message").startswith(f"{field}: ") and body.pop("timestamp")
        assert body == {"status": 400, "error": "Bad Request", "path": f"{ROOM_PATH}/flows"}


async def test_unreported_metric_is_rejected_unless_room_has_no_metrics(api):
    await api.add_flow(12)
    await api.add_sensor(12, temperature=21.0)
    response = await api.post(f"{ROOM_PATH}/flows", json=build_flow_body())
    assert [error["field"] for error in response.json()["errors"]] == ["nodeConfig.measurementType"]
    await api.add_flow(12, build_flow_body({"measurementType": "temperature"}))


async def test_error_precedence_matches_replaced_engine(start_api):
    api = await start_api(flows={"max_active_flows": 1})
    active_flow_id = await api.add_flow(12)
    inactive_flow_path = (
        f"{ROOM_PATH}/flows/{await api.add_flow(12, build_flow_body(isActive=False))}"
    )
    invalid_body = build_flow_body(INVALID_WINDOW)
    assert (
        get_status_and_code(await api.post(f"{ROOM_PATH}/flows", json=invalid_body))
        == LIMIT_EXCEEDED
    )
    assert (
        get_status_and_code(await api.put(f"{ROOM_PATH}/flows/999", json=invalid_body))
        == FLOW_NOT_FOUND
    )
    assert get_status_and_code(await api.put(inactive_flow_path, json=invalid_body)) == (
        400,
        "FLOW_VALIDATION_FAILED",
    )
    assert (
        get_status_and_code(await api.put(inactive_flow_path, json=build_flow_body()))
        == LIMIT_EXCEEDED
    )
    assert (
        get_status_and_code(
            await api.patch(f"{inactive_flow_path}/active", json={"isActive": True})
        )
        == LIMIT_EXCEEDED
    )
    assert (await api.patch(f"{inactive_flow_path}/active", json={})).status_code == 400
    await api.send_json("PUT", f"{ROOM_PATH}/flows/{active_flow_id}", build_flow_body())


async def test_unknown_flow_returns_404(api):
    assert get_status_and_code(await api.delete(f"{ROOM_PATH}/flows/999")) == FLOW_NOT_FOUND
    assert (
        get_status_and_code(
            await api.patch(f"{ROOM_PATH}/flows/999/active", json={"isActive": True})
        )
        == FLOW_NOT_FOUND
    )


async def test_validate_config_returns_200_for_invalid_config(api):
    async def validate_config(config):
        return await api.post(f"{ROOM_PATH}/validate-config", json={"nodeConfig": config})

    valid_config = build_flow_body()["nodes"][1]["nodeConfig"]
    result = (await validate_config(valid_config)).json()
    assert (result["valid"], result["errors"]) == (True, [])
    response = await validate_config(valid_config | INVALID_WINDOW)
    assert (response.status_code, response.json()["valid"]) == (200, False)
    assert response.json()["errors"] == [
        {"field": "nodeConfig.windowSec", "detailMessage": response.json()["message"]}
    ]
    assert get_status_and_code(await validate_config(None)) == (400, "INVALID_NODE")
    assert (await api.post(f"{ROOM_PATH}/validate-config")).status_code == 400
    assert get_status_and_code(await validate_config({"nodeType": "XOR"})) == (
        404,
        "NODE_TYPE_NOT_FOUND",
    )


async def test_schedules_are_added_read_and_deleted(api_on_each_database):
    api = api_on_each_database
    flow_id, other_flow_id = await api.add_flow(12), await api.add_flow(12)
    path = f"{ROOM_PATH}/flows/{flow_id}/schedules"
    schedules = [
        build_schedule_body(),
        build_schedule_body(start="16:45:00", end="02:00:00"),
        build_schedule_body("MONDAY", "00:00:00", "24:00:00"),
    ]
    response = await api.post(path, json=build_schedule_batch(*schedules))
    assert (response.status_code, list(response.json())) == (201, ["scheduleIds"])
    schedule_ids = response.json()["scheduleIds"]
    expected_schedules = [
        schedule | {"scheduleId": schedule_id}
        for schedule_id, schedule in zip(schedule_ids, schedules, strict=True)
    ]
    assert await api.get_json(path) == {"flowId": flow_id, "schedules": expected_schedules}
    assert await api.get_json(f"{path}/{schedule_ids[1]}") == expected_schedules[1]
    assert len((await api.refresh_site()).flows[12][0].schedule_intervals) == 3

    schedule_not_found = (404, "FLOW_SCHEDULE_NOT_FOUND")
    assert (
        get_status_and_code(
            await api.delete(f"{ROOM_PATH}/flows/{other_flow_id}/schedules/{schedule_ids[0]}")
        )
        == schedule_not_found
    )
    assert (
        get_status_and_code(await api.get(f"{ROOM_PATH}/flows/999/schedules/{schedule_ids[0]}"))
        == schedule_not_found
    )
    assert get_status_and_code(await api.get(f"{ROOM_PATH}/flows/999/schedules")) == FLOW_NOT_FOUND
    assert (
        get_status_and_code(
            await api.post(
                f"{ROOM_PATH}/flows/999/schedules", json=build_schedule_batch(build_schedule_body())
            )
        )
        == FLOW_NOT_FOUND
    )
    assert (await api.delete(f"{path}/{schedule_ids[0]}")).status_code == 204
    assert get_status_and_code(await api.delete(f"{path}/{schedule_ids[0]}")) == schedule_not_found
    assert len((await api.refresh_site()).flows[12][0].schedule_intervals) == 2
    assert list(await api.send_json("POST", path, build_schedule_body("SUNDAY"))) == ["scheduleId"]


async def test_schedule_batch_is_atomic(api):
    path = f"{ROOM_PATH}/flows/{await api.add_flow(12)}/schedules"
    await api.send_json("POST", path, build_schedule_batch(build_schedule_body()))
    for invalid_body, field in [
        (build_schedule_body(start="16:00:00", end="17:00:00"), "FlowSchedule"),
        (build_schedule_body("THURSDAY", "23:00:00", "13:16:00"), "FlowSchedule"),
        (build_schedule_body("MONDAY"), "FlowSchedule"),
        (build_schedule_body("SUNDAY", "10:00:00", "10:00:00"), "flowScheduleRequestList[1]"),
    ]:
        response = await api.post(
            path, json=build_schedule_batch(build_schedule_body("MONDAY"), invalid_body)
        )
        assert get_status_and_code(response) == (400, "FLOW_SCHEDULE_VALIDATION_FAILED")
        assert [error["field"] for error in response.json()["errors"]] == [field]
    for body in (
        build_schedule_batch(),
        build_schedule_batch({"dayOfWeek": "MONDAY"}),
        build_schedule_batch(build_schedule_body(end="24:00:01")),
    ):
        assert (await api.post(path, json=body)).status_code == 400
    assert len((await api.get_json(path))["schedules"]) == 1


async def test_templates_are_separate_from_flows(api):
    body = build_flow_body()
    del body["isActive"]
    response = await api.post(TEMPLATES_PATH, json=body)
    assert response.status_code == 201
    template_id, flow_id = response.json()["templateFlowId"], await api.add_flow(12)
    assert flow_id == template_id + 1
    path = f"{TEMPLATES_PATH}/{template_id}"
    assert (await api.get_json(path)).keys() == {
        "templateId",
        "templateName",
        "nodes",
        "connections",
    }
    assert (await api.put(path, json=body | {"description": "New"})).status_code == 204
    assert (await api.get_json(TEMPLATES_PATH))["templateResponseList"][-1] == {
        "templateId": template_id,
        "templateName": "Stale air",
        "description": "New",
        "measurementTypes": ["CO2"],
    }
    for method, target in (("POST", TEMPLATES_PATH), ("PUT", path)):
        response = await api.request(method, target, json=build_flow_body(INVALID_WINDOW))
        assert get_status_and_code(response) == (400, "FLOW_VALIDATION_FAILED")
    for method in ("GET", "PUT", "DELETE"):
        response = await api.request(method, f"{TEMPLATES_PATH}/{flow_id}", json=body)
        assert get_status_and_code(response) == (400, "INVALID_FLOW")
        assert (
            get_status_and_code(await api.request(method, f"{TEMPLATES_PATH}/999", json=body))
            == FLOW_NOT_FOUND
        )
    assert get_status_and_code(await api.get(f"{ROOM_PATH}/flow-templates/{flow_id}")) == (
        400,
        "INVALID_FLOW",
    )
    assert (
        get_status_and_code(await api.delete(f"{ROOM_PATH}/flows/{template_id}")) == FLOW_NOT_FOUND
    )
    assert (await api.delete(path)).status_code == 204
    assert (
        get_status_and_code(await api.get(f"{ROOM_PATH}/flow-templates/{template_id}"))
        == FLOW_NOT_FOUND
    )


async def test_recommended_templates_match_room_metrics(api):
    assert len((await api.get_json(TEMPLATES_PATH))["templateResponseList"]) == 8
    assert await api.get_json(f"{ROOM_PATH}/flow-templates") == {"roomTemplateResponseList": []}
    await api.add_sensor(12, co2=800.0, temperature=21.0)
    [recommendation] = (await api.get_json(f"{ROOM_PATH}/flow-templates"))[
        "roomTemplateResponseList"
    ]
    assert set(recommendation["measurementTypes"]) == {"CO2"}
    template = await api.get_json(f"{ROOM_PATH}/flow-templates/{recommendation['templateId']}")
    assert CO2_META_INFO in template.pop("sensorMetaInfos")
    assert template.keys() == {"templateName", "description", "nodes", "connections"}
    await api.add_flow(12, template | {"flowName": "Mine", "isActive": True})


async def test_flow_is_shared_between_rooms(start_api):
    api = await start_api(flows={"max_active_flows": 1})
    flow_id, _ = await api.add_flow(12), await api.add_flow(15)
    path = f"/api/site/flows/{flow_id}"
    assert (
        get_status_and_code(await api.put(f"{path}/rooms", json={"roomIds": [12, 15]}))
        == LIMIT_EXCEEDED
    )
    await api.send_json("PUT", f"{path}/rooms", {"roomIds": [12, 13, 14]})
    await api.send_json("PUT", f"{ROOM_PATH}/flows/{flow_id}", build_flow_body(flowName="Shared"))
    await api.send_json("DELETE", f"{ROOM_PATH}/flows/{flow_id}")
    assert (await api.get_json("/api/site/flows"))[0]["roomIds"] == [13, 14]
    names = {room: flow.name for room, [flow] in (await api.refresh_site()).flows.items()}
    assert names == {13: "Shared", 14: "Shared", 15: "Stale air"}
    await api.send_json("DELETE", path)
    assert list((await api.refresh_site()).flows) == [15]


async def test_node_schemas_and_draft_validation_are_served(api):
    await api.send_json("PUT", "/api/site/ranges/pm25", {"min": 0})
    fields = (await api.get_json("/api/site/node-types"))["AVERAGE"]["properties"]
    assert {"CO2", "PM25"} <= set(fields["measurementType"]["enum"])
    result = await api.send_json(
        "POST", "/api/site/rooms/12/validate-flow", build_flow_body(INVALID_WINDOW)
    )
    assert (result["valid"], result["errors"][0]["nodeId"]) == (False, -2)


async def test_concurrent_writes_respect_flow_limit_and_schedule_overlap(start_api, store_url):
    """Two APIs with separate database connections simulate two workers."""
    settings = {
        "store": {"url": store_url, "timeout_seconds": 60},
        "flows": {"max_active_flows": 3},
    }
    apis = [await start_api(**settings), await start_api(**settings)] * 6
    inactive_flow_ids = [await api.add_flow(12, build_flow_body(isActive=False)) for api in apis]

    async def count_statuses(requests):
        return Counter(response.status_code for response in await asyncio.gather(*requests))

    assert await count_statuses(
        api.patch(f"{ROOM_PATH}/flows/{flow_id}/active", json={"isActive": True})
        for api, flow_id in zip(apis, inactive_flow_ids, strict=True)
    ) == {204: 3, 409: 9}
    assert await count_statuses(
        api.post("/api/rule/rooms/13/flows", json=build_flow_body()) for api in apis
    ) == {201: 3, 409: 9}
    assert await count_statuses(
        api.post(
            f"{ROOM_PATH}/flows/{inactive_flow_ids[0]}/schedules",
            json=build_schedule_batch(build_schedule_body(start=f"13:{index:02}:00")),
        )
        for index, api in enumerate(apis)
    ) == {201: 1, 400: 11}
    rooms = await asyncio.gather(*(api.send_json("POST", "/api/site/rooms", {}) for api in apis))
    assert len({room["roomId"] for room in rooms}) == 12
