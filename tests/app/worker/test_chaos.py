"""Short runs of `python -m benchmarks chaos`."""

import pytest

from benchmarks.chaos.run import FAILURE_KEYS, run_chaos
from tests.servers import InfluxDBServer


@pytest.fixture
def run_chaos_scenario(tmp_path, kafka, elasticsearch, redis, rabbitmq, postgres, start_server):
    influxdb = start_server(InfluxDBServer())
    servers = {
        server.name: server
        for server in (kafka, influxdb, elasticsearch, redis, rabbitmq, postgres)
    }

    def run_faults(*fault_types, guards):
        return run_chaos(
            tmp_path,
            servers,
            {"influxdb": [influxdb]},
            1,
            len(fault_types),
            200,
            fault_types,
            guards,
        )

    return run_faults


@pytest.mark.timeout(600)
def test_faults_cause_no_data_loss(run_chaos_scenario):
    result = run_chaos_scenario(
        "kill", "sigstop", "join", "restart-mosquitto", "partition", "site-edit", guards=True
    )
    assert result["sent"] > 1000
    assert {key: result[key] for key in FAILURE_KEYS} == dict.fromkeys(FAILURE_KEYS, 0)


@pytest.mark.timeout(600)
def test_loss_is_reported_when_guards_are_disabled(run_chaos_scenario):
    result = run_chaos_scenario("kill", "restart-influxdb", guards=False)
    assert not result["undrained"], "records that are still pending are not lost"
    assert result["lost"] > 0
