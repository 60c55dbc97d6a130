"""`sitewatch doctor` against working, unreachable and unresponsive servers."""

import json
import os
import socket
import subprocess
import sys

import httpx
import pytest
from aiohttp import web

from app.site_file import load_site_file
from bridges.common.monitor import HealthMonitor
from bridges.control_store.apply import apply_if_changed
from bridges.control_store.brokers import upsert_brokers
from bridges.control_store.database import open_store_for_command
from bridges.control_store.settings import StoreSettings
from bridges.kafka.admin import find_missing_topics
from bridges.kafka.client import KafkaClient
from domain.settings.stages import StageSettings
from domain.site.spec import BrokerSpec
from domain.topics import Topic
from tests.app.doctor.support import get_failures, run_checks
from tests.app.worker.process import ROOT, build_environment
from tests.bridges.mqtt.test_cloud_brokers import run_scripted_broker
from tests.bridges.sinks.support import make_unique_name
from tests.servers import find_free_port
from tests.servers.web import serve_http
from tests.topologies.runtime.support import build_kafka_settings, open_kafka_client


def write_site_file(directory, *urls):
    brokers = [
        {"buildingId": building_id, "brokerUrl": url} for building_id, url in enumerate(urls, 1)
    ]
    (directory / "site.json").write_text(json.dumps({"brokers": brokers}))
    return directory / "site.json"


def build_aws_settings(server, **overrides):
    keys = {"access_key": server.access_key, "secret_key": server.secret_key}
    return {"url": server.url, **keys, **overrides}


def run_doctor_command(directory, *arguments, **settings):
    inherited_environment = {
        name: text for name, text in os.environ.items() if not name.startswith("SITEWATCH_")
    }
    return subprocess.run(
        [sys.executable, "-c", "from app.cli.main import main; main()", "doctor", *arguments],
        env={**inherited_environment, "PYTHONPATH": str(ROOT), **build_environment(settings)},
        cwd=directory,
        capture_output=True,
        text=True,
        timeout=100,
    )


async def test_working_servers_pass_and_nothing_is_created(
    tmp_path, kafka, mosquitto, influxdb, elasticsearch, redis, rabbitmq, s3, dynamodb
):
    name, requested_endpoints = make_unique_name(), []
    s3.create_client().create_bucket(Bucket=name)

    async def handle_request(request):
        requested_endpoints.append(request.path.rpartition("/")[2])
        return web.json_response({"ok": True, "allowed": False})

    async with serve_http(handle_request) as url:
        results = await run_checks(
            tmp_path,
            site=write_site_file(tmp_path, mosquitto.url),
            kafka={"url": kafka.url, "prefix": name},
            influxdb={"url": influxdb.url, "token": "x", "bucket": influxdb.create_bucket(name)},
            elasticsearch={"url": elasticsearch.url, "index": name},
            redis={"url": redis.url},
            rabbitmq={"url": rabbitmq.url},
            webhook={"url": f"{url}/hook", "secret": "x"},
            telegram={"url": url, "token": "1:x", "chats": "-100"},
            context={"url": url},
            core={"url": url},
            objects=build_aws_settings(s3, bucket=name),
            dynamodb=build_aws_settings(dynamodb, table=name),
        )

    assert (get_failures(results), len(results)) == ({}, 14)
    assert sorted(requested_endpoints) == ["getChat", "management-access", "telemetry-context"]
    assert not (tmp_path / "data").exists()
    assert await find_missing_topics(
        KafkaClient(build_kafka_settings(kafka.url, prefix=name), HealthMonitor())
    ) == [*Topic]
    assert influxdb.query(name, "SHOW MEASUREMENTS") == []
    async with httpx.AsyncClient(trust_env=False) as http:
        assert (await http.head(f"{elasticsearch.url}/{name}")).status_code == 404
    assert "Contents" not in s3.create_client().list_objects_v2(Bucket=name)
    assert name not in dynamodb.create_client().list_tables()["TableNames"]


async def test_failures_of_reachable_servers_name_cause_and_setting(tmp_path, kafka, influxdb, s3):
    (tmp_path / "data").write_text("not a directory")
    (tmp_path / "site.json").write_text('{"romos": []}')
    results = await run_checks(
        tmp_path,
        site=tmp_path / "site.json",
        kafka={"url": kafka.url, "prefix": make_unique_name(), "create_topics": False},
        influxdb={"url": influxdb.url, "bucket": "absent"},
        objects=build_aws_settings(s3, bucket="any", secret_key="s3cret"),
    )

    failures = get_failures(results)
    assert "romos" in failures["site file"]
    assert (
        "not a writable directory" in failures["control store"]
        and "SITEWATCH_DATA" in failures["control store"]
    )
    assert "topics are missing" in failures["kafka"] and "_CREATE_TOPICS" in failures["kafka"]
    assert "not found" in failures["influxdb"] and "_BUCKET" in failures["influxdb"]
    assert "_SECRET_KEY" in failures["objects"] and "s3cret" not in failures["objects"], failures[
        "objects"
    ]


async def test_partition_count_mismatch_fails(tmp_path, kafka):
    async with open_kafka_client(build_kafka_settings(kafka.url, partitions=1)) as client:
        kafka_settings = {"url": kafka.url, "prefix": client.settings.prefix, "partitions": 1}

    assert (await run_checks(tmp_path, kafka=kafka_settings))["kafka"].message == "all topics exist"
    failures = get_failures(await run_checks(tmp_path, kafka=kafka_settings | {"partitions": 3}))
    assert failures["kafka"].startswith("SITEWATCH_KAFKA_PARTITIONS is 3")


async def test_checked_brokers_match_worker_configuration(tmp_path, kafka, mosquitto):
    unreachable_url = f"tcp://127.0.0.1:{find_free_port()}"
    site = write_site_file(tmp_path, mosquitto.url)
    with open_store_for_command(StoreSettings(), tmp_path / "data") as store:
        apply_if_changed(store, load_site_file(site), StageSettings())
        edits = [{"buildingId": 1}, {"buildingId": 5}, {"buildingId": 6, "enabled": False}]
        with store.begin_write() as db:
            upsert_brokers(
                db,
                [
                    BrokerSpec.model_validate(edit | {"brokerUrl": unreachable_url})
                    for edit in edits
                ],
            )

    async def get_failed_check_names():
        return list(get_failures(await run_checks(tmp_path, site=site, kafka={"url": kafka.url})))

    assert await get_failed_check_names() == ["broker 1", "broker 5"]
    write_site_file(tmp_path, mosquitto.url, mosquitto.url)
    assert await get_failed_check_names() == ["broker 5"]


async def test_topics_of_inputs_are_probed(tmp_path, kafka):
    async def read_failures(**groups):
        return get_failures(await run_checks(tmp_path, kafka={"url": kafka.url}, **groups))

    async with run_scripted_broker(filter_prefix="v3/") as server:
        site = write_site_file(tmp_path, server.url)
        document = json.loads(site.read_text())
        site.write_text(json.dumps(document | {"inputs": [{"topic": "v3/plant/{sensor}"}]}))
        assert await read_failures(site=site) == {}

        site.write_text(json.dumps(document | {"inputs": [{"preset": "tasmota"}]}))
        expected_message = "refused the subscription to tele/+/SENSOR"
        assert expected_message in (await read_failures(site=site))["broker 1"]
        with open_store_for_command(StoreSettings(), tmp_path / "data") as store:
            apply_if_changed(store, load_site_file(site), StageSettings())
        assert expected_message in (await read_failures())["broker 1"]


def test_command_exits_with_0_when_all_checks_pass(tmp_path, kafka, postgres):
    settings = {
        "kafka_url": kafka.url,
        "kafka_prefix": make_unique_name(),
        "store_url": postgres.url,
    }
    process = run_doctor_command(tmp_path, "--timeout", "60", objects_folder="archive", **settings)

    assert (process.returncode, process.stderr, list(tmp_path.iterdir())) == (0, "", [])
    assert [line.split()[:2] for line in process.stdout.splitlines()] == [
        ["ok", "control"],
        ["ok", "kafka"],
        ["ok", "objects"],
        ["ok", "receivers"],
    ]


@pytest.mark.parametrize("is_unresponsive", [False, True])
def test_unreachable_or_unresponsive_server_is_reported_with_its_setting(tmp_path, is_unresponsive):
    with socket.create_server(("127.0.0.1", 0)) as silent_socket:
        address = (
            f"127.0.0.1:{silent_socket.getsockname()[1] if is_unresponsive else find_free_port()}"
        )
        settings = {
            "site": write_site_file(tmp_path, f"tcp://{address}"),
            "store_url": f"postgresql://me:s3cret@{address}/site",
            "kafka_url": address,
            "elasticsearch_url": f"http://me:s3cret@{address}",
            "redis_url": f"redis://:s3cret@{address}",
            "rabbitmq_url": f"amqp://me:s3cret@{address}",
            "webhook_url": f"https://{address}/s3cret",
            "telegram_chats": "-100",
            "objects_bucket": "any",
            "dynamodb_table": "any",
        }
        http_groups = ("influxdb", "telegram", "context", "core", "objects", "dynamodb")
        settings |= {f"{group}_url": f"http://{address}" for group in http_groups}
        secrets = ["influxdb_token", "webhook_secret", "telegram_token"]
        secrets += [
            f"{group}_{key}_key" for group in http_groups[-2:] for key in ("access", "secret")
        ]
        process = run_doctor_command(
            tmp_path, "--timeout", "1", **settings | dict.fromkeys(secrets, "s3cret")
        )

    site, *lines = process.stdout.splitlines()
    assert (process.returncode, process.stderr, site.split()[0]) == (1, "", "ok")
    assert [line.split()[0] for line in lines] == ["FAIL"] * 13
    assert "s3cret" not in process.stdout
    for line in lines:
        assert "URL" in line.rpartition(" Check ")[2].upper(), line
