"""The pipeline dashboard and alert rules, on a real Prometheus that scrapes failure metrics."""

import json
from pathlib import Path
from urllib.parse import urlencode

import pytest
import yaml
from prometheus_client import start_http_server

from bridges.common.monitor import HealthMonitor
from tests.app.worker.process import send_request
from tests.servers import find_free_port
from tests.servers.prometheus import PrometheusServer
from tests.support.polling import wait_until

DOCKER_DIRECTORY = Path(__file__).parents[2] / "docker"
RULES_FILE = DOCKER_DIRECTORY / "prometheus-rules.yaml"


@pytest.fixture
def failing_server_port():
    monitor = HealthMonitor()
    monitor.mark_down("sink:influxdb", "refused")
    monitor.records.labels("broker:1").inc()
    monitor.records.labels("ingest").inc()
    monitor.discards.labels("sink:influxdb", "refused").inc()
    monitor.expired.labels("sink-influxdb").inc()
    monitor.lag.labels("sink-rabbitmq-alerts").set(20_000)
    monitor.alerts.labels("SENSOR_ANOMALY").inc()
    monitor.flow_failures.labels("stale-air").inc()
    server, _ = start_http_server(0, "127.0.0.1", monitor.registry)
    yield server.server_port
    server.shutdown()
    server.server_close()


def test_every_panel_returns_data_and_every_alert_rule_triggers(start_server, failing_server_port):
    targets = [f"127.0.0.1:{port}" for port in (failing_server_port, find_free_port())]
    config = {
        "global": {"scrape_interval": "200ms", "evaluation_interval": "200ms"},
        "rule_files": [str(RULES_FILE)],
        "scrape_configs": [{"job_name": "sitewatch", "static_configs": [{"targets": targets}]}],
    }
    prometheus = start_server(PrometheusServer(config))

    def run_query(expression):
        status, response = send_request(
            f"{prometheus.url}/api/v1/query?{urlencode({'query': expression})}"
        )
        assert status == 200, response
        return [series["metric"] for series in response["data"]["result"]]

    rules = {rule["alert"] for rule in yaml.safe_load(RULES_FILE.read_text())["groups"][0]["rules"]}
    wait_until(
        lambda: {labels["alertname"] for labels in run_query("ALERTS")} == rules,
        60,
        prometheus.read_log,
    )
    dashboard = json.loads((DOCKER_DIRECTORY / "grafana/dashboards/pipeline.json").read_text())
    for panel in dashboard["panels"]:
        (target,) = panel["targets"]
        expression = target["expr"].replace("$__rate_interval", "1m")
        series_labels = wait_until(
            lambda expression=expression: run_query(expression), 30, panel.__repr__
        )
        assert target["legendFormat"].strip("{}") in series_labels[0]
