"""Generated requests must never cause a 500. The harness re-raises exceptions from routes."""

import asyncio
import os
from collections import Counter

import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode

from tests.app.api.harness import (
    ADMIN_HEADERS,
    DEV_EUI,
    build_alarm,
    build_broker_body,
    build_flow_body,
)
from tests.bridges.control_store.sites import export_document

EXAMPLES_PER_ROUTE = int(os.environ.get("SITEWATCH_TEST_EXAMPLES", 8))
DETERMINISTIC_SETTINGS = settings(
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)


async def send_requests(api, request_strategy, example_count):
    """Send `example_count` requests from `request_strategy` and return the status counts."""
    loop, statuses = asyncio.get_running_loop(), Counter()

    @settings(DETERMINISTIC_SETTINGS, max_examples=example_count)
    @given(request_strategy)
    def send_request(request):
        response = asyncio.run_coroutine_threadsafe(api.request(**request), loop).result()
        assert response.status_code != 500
        statuses[response.status_code] += 1

    await asyncio.to_thread(send_request)
    return statuses


@st.composite
def generate_requests(draw, operation, existing_ids):
    case = draw(st.one_of(*(operation.as_strategy(mode) for mode in GenerationMode)))
    if not draw(st.booleans()):  # random ids almost always return 404
        ids = case.path_parameters
        ids.update({name: existing_ids[name] for name in ids.keys() & existing_ids.keys()})
    request = case.as_transport_kwargs(base_url="http://127.0.0.1", headers=ADMIN_HEADERS)
    del request["cookies"]
    if isinstance(request.get("data"), bytes | str):
        request["content"] = request.pop("data")
    return request


async def test_schemathesis_finds_no_500(api_on_each_database, probed_brokers):
    """`probed_brokers` prevents connections to the generated broker URLs."""
    api, statuses = api_on_each_database, Counter()
    existing_ids = {
        "roomId": 12,
        "buildingId": 1,
        "devEui": DEV_EUI,
        "templateId": 1,
        "alarmId": "a",
    }
    await api.store_alarms(build_alarm())
    for operation in schemathesis.openapi.from_dict(api.app.openapi()).get_all_operations():
        await api.post("/api/processing/mqtt", json=build_broker_body("tcp://broker.invalid"))
        await api.add_sensor(12, co2=800.0)
        existing_ids["flowId"] = await api.add_flow(12, build_flow_body(isActive=False))
        statuses += await send_requests(
            api, generate_requests(operation.ok(), existing_ids), EXAMPLES_PER_ROUTE
        )
    assert {200, 201, 204, 400, 404} <= statuses.keys()
    assert (await api.refresh_site()).rooms and export_document(api.services.store)


@st.composite
def generate_mutated_flows(draw):
    """Mutate one field of a valid flow: flows generated from the schema never pass validation."""
    body = build_flow_body()
    mutated_object = draw(
        st.sampled_from([*body["nodes"], *(node["nodeConfig"] for node in body["nodes"])])
    )
    scalars = st.none() | st.booleans() | st.integers() | st.text()
    scalars |= st.floats(allow_nan=False, allow_infinity=False) | st.sampled_from([2**64, 10**400])
    mutated_object[draw(st.sampled_from([*mutated_object, "clearThreshold"]))] = draw(
        scalars | st.lists(scalars, max_size=1)
    )
    return {"method": "POST", "url": "/api/rule/rooms/12/flows", "json": body}


async def test_every_accepted_flow_compiles(start_api):
    api = await start_api(flows={"max_active_flows": 100_000})
    statuses = await send_requests(api, generate_mutated_flows(), EXAMPLES_PER_ROUTE * 40)
    assert statuses.keys() == {201, 400}
    assert len((await api.refresh_site()).flows[12]) == statuses[201]
