"""The pytest plugin: one lazily started server of each kind for the whole run."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext

import pytest

from tests import servers
from tests.servers.shared import ServerT, find_shared_server

StartServer = Callable[[ServerT], ServerT]

_SERVER_FIXTURES = {*servers.SERVERS, "start_server", "any_redis", "any_search_server"}


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        if _SERVER_FIXTURES.intersection(getattr(item, "fixturenames", ())):
            item.add_marker("server")


@contextmanager
def skip_if_unavailable(config: pytest.Config) -> Iterator[None]:
    """Show download progress, and skip the test if a server is unavailable (fail it in CI)."""
    capture = config.pluginmanager.getplugin("capturemanager")
    try:
        with capture.global_and_fixture_disabled() if capture else nullcontext():
            yield
    except servers.ServerUnavailableError as error:
        if os.environ.get("CI", "").lower() in {"true", "1"}:
            pytest.fail(str(error), pytrace=False)
        pytest.skip(str(error))


def _provide_server(server_class: type[ServerT], config: pytest.Config) -> Iterator[ServerT]:
    with ExitStack() as stack:
        with skip_if_unavailable(config):
            server = find_shared_server(server_class) or _start_on_backend(server_class, stack)
        yield server


def _start_on_backend(server_class: type[ServerT], stack: ExitStack) -> ServerT:
    backend = os.environ.get("SITEWATCH_TEST_BACKEND") or "process"
    if backend == "process":
        return stack.enter_context(server_class())
    if backend == "docker":
        from tests.servers.containers import run_in_container  # slow to import

        return stack.enter_context(run_in_container(server_class))
    raise pytest.UsageError(f"SITEWATCH_TEST_BACKEND is {backend!r}; use process or docker")


@pytest.fixture
def start_server(pytestconfig: pytest.Config) -> Iterator[StartServer]:
    """Start a dedicated server to configure or stop: `start_server(RedisServer())`."""
    with ExitStack() as stack:

        def start(server: ServerT) -> ServerT:
            with skip_if_unavailable(pytestconfig):
                return stack.enter_context(server)

        yield start


@pytest.fixture(scope="session")
def kafka(pytestconfig: pytest.Config) -> Iterator[servers.KafkaServer]:
    yield from _provide_server(servers.KafkaServer, pytestconfig)


@pytest.fixture(scope="session")
def mosquitto(pytestconfig: pytest.Config) -> Iterator[servers.MosquittoServer]:
    yield from _provide_server(servers.MosquittoServer, pytestconfig)


@pytest.fixture(scope="session")
def redis(pytestconfig: pytest.Config) -> Iterator[servers.RedisServer]:
    yield from _provide_server(servers.RedisServer, pytestconfig)


def _provide_variant(
    request: pytest.FixtureRequest, variant_class: type[servers.ManagedServer]
) -> Iterator[servers.ManagedServer]:
    """Yield the fixture that `request.param` names, or else a new `variant_class` server."""
    if request.param in servers.SERVERS:
        yield request.getfixturevalue(request.param)
        return
    with ExitStack() as stack:
        with skip_if_unavailable(request.config):
            server = stack.enter_context(variant_class())
        yield server


@pytest.fixture(scope="module", params=["redis", "upstream-redis"])
def any_redis(request: pytest.FixtureRequest) -> Iterator[servers.ManagedServer]:
    yield from _provide_variant(request, servers.UpstreamRedisServer)


@pytest.fixture(scope="module", params=["elasticsearch", "opensearch"])
def any_search_server(request: pytest.FixtureRequest) -> Iterator[servers.ManagedServer]:
    yield from _provide_variant(request, servers.OpenSearchServer)


@pytest.fixture(scope="session")
def rabbitmq(pytestconfig: pytest.Config) -> Iterator[servers.RabbitMQServer]:
    yield from _provide_server(servers.RabbitMQServer, pytestconfig)


@pytest.fixture(scope="session")
def influxdb(pytestconfig: pytest.Config) -> Iterator[servers.InfluxDBServer]:
    yield from _provide_server(servers.InfluxDBServer, pytestconfig)


@pytest.fixture(scope="session")
def elasticsearch(pytestconfig: pytest.Config) -> Iterator[servers.ElasticsearchServer]:
    yield from _provide_server(servers.ElasticsearchServer, pytestconfig)


@pytest.fixture(scope="session")
def postgres(pytestconfig: pytest.Config) -> Iterator[servers.PostgresServer]:
    yield from _provide_server(servers.PostgresServer, pytestconfig)


@pytest.fixture(scope="session")
def s3(pytestconfig: pytest.Config) -> Iterator[servers.S3Server]:
    yield from _provide_server(servers.S3Server, pytestconfig)


@pytest.fixture(scope="session")
def dynamodb(pytestconfig: pytest.Config) -> Iterator[servers.DynamoDBServer]:
    yield from _provide_server(servers.DynamoDBServer, pytestconfig)
