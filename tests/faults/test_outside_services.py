"""Limits of outside services. RabbitMQ and InfluxDB 1 are real; cloud services are mocks."""

import json
import ssl
import subprocess
import time
from types import SimpleNamespace

import boto3
import pytest
from aiohttp import web

from domain.topics import Topic
from tests.bridges.mqtt.harness import make_payloads
from tests.bridges.mqtt.test_cloud_brokers import run_scripted_broker
from tests.faults.installation import (
    PATCHED_PYTHONPATH,
    START_TIME,
    build_co2_site,
    get_component,
    on_request,
)
from tests.servers import InfluxDBServer, RabbitMQServer
from tests.servers.web import serve_http
from tests.support.polling import wait_for_value, wait_until

THINGS_STACK, MANY_FILTERS, CLIENT_ID_POLICY, PACED_REPLAY = range(1, 5)
CLIENT_PREFIX = "plant"
REPLAY_COUNT = 40
AWS_ENVIRONMENT = {
    "AWS_REGION": "ap-northeast-2",
    "AWS_SESSION_TOKEN": "inherited",
    "AWS_EC2_METADATA_DISABLED": "true",
}
EXPIRED_POINTS_ERROR = (
    "partial write: points beyond retention policy dropped={} "
    "for database: 1a2b for retention policy: autogen"
)
RABBITMQ_DEFINITIONS = {
    "vhosts": [{"name": "/"}],
    "users": [{"name": name, "password": "guest", "tags": []} for name in ("guest", "limited")],
    "permissions": [
        {"user": name, "vhost": "/", "configure": pattern, "write": pattern, "read": pattern}
        for name, pattern in (("guest", ".*"), ("limited", r"\.(sensors|alerts)$"))
    ],
}


@pytest.fixture(scope="module")
def installation(create_installation, enter_context):
    """An installation with scripted brokers, a `db/rp` bucket and a limited RabbitMQ account."""

    def build_broker(building_id, fields, **limits):
        url = enter_context(run_scripted_broker(**limits)).url
        return {"buildingId": building_id, "brokerUrl": url, **fields}

    brokers = [
        build_broker(THINGS_STACK, {}, filter_prefix="v3/"),
        build_broker(MANY_FILTERS, {"topic": [f"up/{index}" for index in range(20)]}),
        build_broker(CLIENT_ID_POLICY, {"topic": "up"}, client_prefix=f"{CLIENT_PREFIX}-"),
        build_broker(PACED_REPLAY, {"topic": "up"}, stored_payloads=make_payloads(REPLAY_COUNT)),
    ]
    rabbitmq = enter_context(
        RabbitMQServer(
            {"load_definitions": "{folder}/definitions.json"},
            files={"definitions.json": json.dumps(RABBITMQ_DEFINITIONS)},
        )
    )
    site = build_co2_site([1, 2]) | {"brokers": brokers}
    influxdb = enter_context(InfluxDBServer())
    installation = create_installation(site, influxdb=influxdb, rabbitmq=rabbitmq)
    installation.settings |= {
        "mqtt_client_prefix": CLIENT_PREFIX,
        "rabbitmq_url": rabbitmq.url.replace("guest", "limited", 1),
        "influxdb_bucket": f"{installation.name}/autogen",
    }
    return installation


@pytest.fixture(scope="module")
def worker(installation):
    return installation.create_worker(roles="api,bridge,agents,sinks").start()


@pytest.fixture(scope="module")
def mock_influxdb(enter_context):
    """InfluxDB 2.7 with a write-only token, for which every reading has expired."""
    bodies = []

    async def handle_request(request):
        if request.path != "/api/v2/write":
            return web.json_response({"error": "database not found"}, status=404)
        if "sensor_telemetry" not in (body := await request.text()):
            return web.Response(status=204)
        bodies.append(body)
        message = EXPIRED_POINTS_ERROR.format(len(body.splitlines()))
        return web.json_response({"message": message}, status=422)

    return SimpleNamespace(url=enter_context(serve_http(handle_request)), bodies=bodies)


@pytest.fixture(scope="module")
def private_ca_server(enter_context, tmp_path_factory):
    """An HTTPS server that has no sensors, with a CA from a plain `openssl req -x509`."""
    directory = tmp_path_factory.mktemp("certificates")
    request = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    for options in (
        "-subj /CN=ca -keyout ca.key -out ca.pem",
        "-subj /CN=server -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key"
        " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    ):
        subprocess.run(
            f"{request} {options}".split(), cwd=directory, capture_output=True, check=True
        )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(directory / "server.pem", directory / "server.key")

    async def handle_request(_request):
        return web.json_response({}, status=404)

    url = enter_context(serve_http(handle_request, context))
    return SimpleNamespace(url=url, ca_file=directory / "ca.pem")


@pytest.fixture(scope="module")
def doctor_results(installation, mock_influxdb, private_ca_server):
    """Return a function that gives the line of `sitewatch doctor` for a check's name."""
    output = installation.run_command(
        *("doctor", "--timeout", "60"),
        environment={"PYTHONPATH": PATCHED_PYTHONPATH, "TEST_STRICT_TLS": "1"},
        check=False,
        influxdb_url=mock_influxdb.url,
        context_url=private_ca_server.url,
        context_ca_file=private_ca_server.ca_file,
    )
    lines = [" ".join(line.split()) for line in output.splitlines()]
    return lambda name: next(it for it in lines if it.partition(" ")[2].startswith(name))


@pytest.fixture(scope="module")
def aws_installation(create_installation, enter_context, mock_influxdb, dynamodb):
    """Return a running installation with inherited AWS variables, and its S3 request headers."""
    s3_headers = []

    async def list_objects(request):
        s3_headers.append(request.headers)
        return web.Response(text="<ListBucketResult></ListBucketResult>")

    installation = create_installation(build_co2_site([1]))
    urls = {"objects": enter_context(serve_http(list_objects)), "dynamodb": dynamodb.url}
    for group, url in urls.items():
        installation.settings |= {
            f"{group}_url": url,
            f"{group}_access_key": dynamodb.access_key,
            f"{group}_secret_key": dynamodb.secret_key,
        }
    worker = installation.create_worker(
        objects_bucket="archive",
        dynamodb_table=installation.name,
        influxdb_url=mock_influxdb.url,
        influxdb_token="write-only",
    )
    worker.environment |= AWS_ENVIRONMENT
    worker.start()
    return installation, s3_headers


@pytest.mark.parametrize(
    ("name", "expected_result"),
    [
        pytest.param("rabbitmq", "FAIL", id="account-without-fallback-queue"),
        pytest.param("influxdb", "FAIL", id="write-only-token"),
        pytest.param(f"broker {THINGS_STACK}", "ok", id="things-stack-filters"),
        pytest.param(f"broker {CLIENT_ID_POLICY}", "ok", id="client-id-policy"),
        pytest.param("context", "ok", id="private-ca-with-strict-tls"),
    ],
)
def test_doctor_predicts_whether_a_worker_can_use_a_server(doctor_results, name, expected_result):
    line = doctor_results(name)
    assert line.split()[0] == expected_result, line


@pytest.mark.parametrize(
    "building_id", [THINGS_STACK, MANY_FILTERS], ids=["things-stack-filters", "over-8-filters"]
)
def test_cloud_broker_is_subscribed(worker, building_id):
    def read_state():
        component = get_component(worker, f"broker:{building_id}")
        return component.get("up"), component.get("error")

    wait_for_value(read_state, (True, None))


def test_limited_rabbitmq_account_publishes_routable_alerts(installation, worker):
    installation.write_co2([1], 1500, [0])
    wait_until(
        lambda: [it for it in installation.read_messages("urgent") if it.get("roomId") == 1],
        describe=lambda: get_component(worker, "sink:rabbitmq-alerts"),
    )


def test_history_is_read_from_a_bucket_with_a_retention_policy(installation, worker):
    def read_chart():
        status, charts = worker.send_request("/api/site/history?roomId=2&metric=co2")
        return (status, "777.0" in json.dumps(charts)) if status == 200 else charts

    installation.write_co2([2], 777, [int(time.time() - START_TIME) - 600])
    wait_until(
        lambda: installation.query_influxdb("SELECT value FROM sensor_telemetry WHERE value = 777")
    )
    wait_for_value(read_chart, (200, True))


@on_request
def test_paced_replay_is_flagged_as_backlog(installation, worker):
    """A starved process ends a paced replay early, so one complete replay of five suffices."""

    def read_flags():
        headers = [dict(it.headers) for it in installation.read_records(Topic.UPLINKS)]
        return ["backlog" in it for it in headers if it.get("building") == b"%d" % PACED_REPLAY]

    backlog_counts = []
    while REPLAY_COUNT not in backlog_counts and len(backlog_counts) < 5:
        if backlog_counts:
            assert worker.stop() == 0
            worker.start()
        wait_until(lambda: len(read_flags()) >= (len(backlog_counts) + 1) * REPLAY_COUNT)
        backlog_counts.append(sum(read_flags()[-REPLAY_COUNT:]))
    assert REPLAY_COUNT in backlog_counts


def test_expired_points_are_sent_once(aws_installation, mock_influxdb):
    installation, _ = aws_installation
    installation.write_co2([1], 500, range(100))
    wait_for_value(
        lambda: len(installation.read_values(Topic.ERRORS, component="sink:influxdb")), 100
    )
    assert sum(body.count("metric=co2") for body in mock_influxdb.bodies) == 100


def test_table_is_created_in_the_region_of_the_environment(aws_installation, dynamodb):
    installation, _ = aws_installation
    session = boto3.Session(dynamodb.access_key, dynamodb.secret_key)
    clients = {
        region: session.client("dynamodb", region, endpoint_url=dynamodb.url)
        for region in ("us-east-1", AWS_ENVIRONMENT["AWS_REGION"])
    }

    def list_regions():
        tables = {region: it.list_tables()["TableNames"] for region, it in clients.items()}
        return [region for region, names in tables.items() if installation.name in names]

    assert wait_until(list_regions) == [AWS_ENVIRONMENT["AWS_REGION"]]


def test_configured_keys_are_used_without_an_inherited_session_token(aws_installation):
    _, s3_headers = aws_installation
    wait_until(lambda: s3_headers)
    assert s3_headers[0].get("x-amz-security-token") is None
