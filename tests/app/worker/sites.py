"""Sites and flows for the tests that run a worker."""

from domain.flows.templates import load_templates
from tests.support.polling import wait_until

DEV_EUI = "a1b2c3d4e5f60001"


def build_linear_flow(name, *conditions, alert_type="COMFORT_LIMIT_EXCEEDED", cooldown=1800):
    """Return a flow that alerts when all `conditions` are true."""
    alert = {"alertTitle": name, "alertType": alert_type, "dedupWindowSec": cooldown}
    configs = [{"nodeType": "START"}, *conditions, {"nodeType": "ALERT", **alert}]
    return {
        "flowName": name,
        "isActive": True,
        "nodes": [
            {
                "nodeId": node_id,
                "nodeName": f"n{node_id}",
                "nodeType": config["nodeType"],
                "nodeConfig": config,
            }
            for node_id, config in enumerate(configs, 1)
        ],
        "connections": [
            {"sourceNodeId": node_id, "targetNodeId": node_id + 1}
            for node_id in range(1, len(configs))
        ],
    }


def build_co2_condition(node_type, **settings):
    return {
        "nodeType": node_type,
        "measurementType": "CO2",
        "unit": "ppm",
        "operator": "GT",
    } | settings


def build_sample_flows(rooms):
    flows = {
        name: flow.model_dump(by_alias=True, exclude_none=True)
        for name, flow in load_templates().items()
    }
    flows["rising"] = build_linear_flow(
        "Rising", build_co2_condition("GRADIENT", gradient=0.05, windowSec=600)
    )
    flows["lasting"] = build_linear_flow(
        "Lasting", build_co2_condition("DURATION", threshold=900, durationSec=1200)
    )
    return [flow | {"id": name, "rooms": rooms} for name, flow in flows.items()]


def build_one_room_site(broker, **overrides):
    return {
        "brokers": [{"buildingId": 1, "brokerUrl": broker.url}],
        "rooms": [{"id": 12, "name": "Lab", "buildingId": 1, "sensors": [DEV_EUI]}],
        "flows": build_sample_flows([12]),
    } | overrides


def is_subscribed(worker, building=1):
    components = worker.get_health()["components"]
    return any(
        component["name"] == f"broker:{building}" and component["up"] for component in components
    )


def start_subscribed_worker(worker):
    """Start `worker` and return it once it is subscribed to the broker of building 1."""
    worker.start()
    wait_until(lambda: is_subscribed(worker), describe=worker.read_log)
    return worker
