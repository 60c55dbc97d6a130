"""Builders for recordings and site files, and a runner for `sitewatch replay`."""

import json

import yaml
from click.testing import CliRunner

from app.cli.main import main
from app.simulation.uplinks import build_uplink
from domain.times import format_time, parse_time

START_TIME = parse_time("2026-03-16T09:00:10Z")
DAY_SECONDS = 86_400
AIR_EUI = "a1b2c3d4e5f60001"
DOOR_EUI = "a1b2c3d4e5f60002"


def build_flow(
    name="Stale air", node_type="THRESHOLD", rooms=(12,), title="Open a window", **config
):
    condition = {"measurementType": "CO2", "operator": "GT", "threshold": 1000, "unit": "ppm"}
    alert = {"alertTitle": title, "alertType": "VENTILATION_RECOMMEND", "dedupWindowSec": 3600}
    nodes = [
        ("start", "START", {}),
        ("ask", node_type, condition | config),
        ("tell", "ALERT", alert),
    ]
    return {
        "flowName": name,
        "rooms": list(rooms),
        "nodes": [
            {
                "nodeId": node_id,
                "nodeName": node_id,
                "nodeType": type_name,
                "nodeConfig": node_config,
            }
            for node_id, type_name, node_config in nodes
        ],
        "connections": [
            {"sourceNodeId": "start", "targetNodeId": "ask"},
            {"sourceNodeId": "ask", "targetNodeId": "tell"},
        ],
    }


def build_door_flow():
    return build_flow("Door", "DURATION", measurementType="DOOR", threshold=0, durationSec=600)


def build_site(**sections):
    return {
        "rooms": [{"id": 12, "name": "Lab", "sensors": [AIR_EUI, DOOR_EUI]}],
        "flows": [build_flow()],
    } | sections


def build_traffic_line(publication, tst=None, **extra_fields):
    topic, payload = publication
    time_fields = {} if tst is None else {"tst": format_time(tst)}
    return (
        json.dumps({**time_fields, "topic": topic, "payload": json.loads(payload), **extra_fields})
        + "\n"
    )


def build_uplink_line(measured_at, tst=None, dev_eui=AIR_EUI, **values):
    return build_traffic_line(build_uplink(dev_eui, measured_at, values), tst)


def run_sitewatch(*arguments, content=None):
    return CliRunner().invoke(
        main, [str(argument) for argument in arguments], content, catch_exceptions=False
    )


class ReplayRunner:
    def __init__(self, directory):
        self._site_path = directory / "site.yaml"

    def run(self, content, *options, site=None, source="-"):
        if site is not None:
            self._site_path.write_text(yaml.safe_dump(site))
            options = (*options, "--config", self._site_path)
        content = "".join(content) if isinstance(content, list) else content
        return run_sitewatch("replay", source, *options, content=content)

    def __call__(self, content, *options, **run_options):
        result = self.run(content, "--format", "jsonl", *options, **run_options)
        assert result.exit_code == 0, result.output
        return ReplayOutput(json.loads(text) for text in result.stdout.splitlines())


class ReplayOutput(list):
    def filter_kind(self, kind):
        return [entry for entry in self if entry["kind"] == kind]

    def get_readings(self, *keys, metric="co2"):
        readings = [entry for entry in self.filter_kind("reading") if entry["metric"] == metric]
        if keys == ("at",):
            return [parse_time(entry["measured_at"]) for entry in readings]
        return [
            entry[keys[0]] if len(keys) == 1 else tuple(map(entry.get, keys)) for entry in readings
        ]

    def get_alert_times(self):
        return [entry["event"]["detectedAt"] for entry in self.filter_kind("alert")]

    def get_rejections(self):
        return [(entry["line"], entry["reason"]) for entry in self.filter_kind("rejected")]
