"""Node-RED with the same job: three function nodes, whose code is in `flow/`.

The flow is tuned for speed: state lives in closures instead of the context store, no message is
cloned, and the sinks use client libraries directly, in batches.
"""

import json
from pathlib import Path

from benchmarks.support.engines import BenchmarkEngine
from domain.metrics import DEFAULT_RANGES
from tests.servers import find_free_port
from tests.servers.install.cache import install_once, run_installer
from tests.servers.process import ProcessCommand

_PACKAGES = ("node-red@4.1.18", "amqplib@0.10.9", "ioredis@5.8.2")
_FUNCTION_NODES = ("ingest", "rules", "sinks")


class NodeRedEngine(BenchmarkEngine):
    """Takes the site file and the sinks' addresses from the `settings` of a sitewatch worker."""

    def start(self) -> None:
        def install(directory: Path) -> None:
            run_installer(["npm", "install", "--prefix", ".", *_PACKAGES], directory)

        modules = install_once("node-red-same-job", "npm", install) / "node_modules"
        self._site = json.loads(self.settings["site"].read_text())
        (self.directory / "flows.json").write_text(json.dumps(self._build_flow()))
        (self.directory / "settings.js").write_text(self._build_settings_script())
        entry_script = modules / "node-red" / "red.js"
        self._spawn_process(
            ProcessCommand(
                ["node", entry_script, "--userDir", self.directory, "flows.json"],
                {"NODE_PATH": str(modules)},
            )
        )

    def is_ready(self) -> bool:
        log = self.log_path.read_text()
        broker_count = len(self._site["brokers"])
        return "Sinks connected" in log and log.count("Connected to broker") == broker_count

    def _build_settings_script(self) -> str:
        rooms = self._site["rooms"]
        job = {
            "settings": self.settings,
            "ranges": DEFAULT_RANGES,
            "roomIdBySensor": {sensor: room["id"] for room in rooms for sensor in room["sensors"]},
        }
        options = {
            "uiHost": "127.0.0.1",
            "uiPort": find_free_port(),
            "httpAdminRoot": False,
            "telemetry": {"enabled": False},
            "functionGlobalContext": {"job": job},
        }
        return f"""
            module.exports = {json.dumps(options, default=str)};
            module.exports.functionGlobalContext.modules = {{
              amqplib: require("amqplib"), Redis: require("ioredis"),
              http: require("http"), crypto: require("crypto"),
            }};
        """

    def _build_flow(self) -> list[dict]:
        configs, nodes = [{"id": "tab", "type": "tab"}], []
        for index, name in enumerate(_FUNCTION_NODES):
            nodes.append(
                {
                    "id": name,
                    "type": "function",
                    "initialize": (Path(__file__).parent / "flow" / f"{name}.js").read_text(),
                    "func": 'return context.get("process")(msg);',
                    "outputs": 1,
                    "wires": [_FUNCTION_NODES[index + 1 : index + 2]],
                }
            )
        for broker in self._site["brokers"]:
            name = f"broker{broker['buildingId']}"
            session = {"clientid": "node-red", "cleansession": False}
            configs.append(
                {"id": name, "type": "mqtt-broker", "broker": broker["brokerUrl"]} | session
            )
            nodes += [
                {"id": f"{name}-{index}", "type": "mqtt in", "broker": name, "topic": topic}
                | {"qos": "1", "datatype": "utf8", "wires": [[_FUNCTION_NODES[0]]]}
                for index, topic in enumerate(("application/#", "v3/#"))
            ]
        return configs + [{"z": "tab", "x": 0, "y": 0} | node for node in nodes]
