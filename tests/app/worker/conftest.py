import pytest

from tests.app.worker.stack import WorkerStack
from tests.servers import MosquittoServer


@pytest.fixture
def broker(start_server):
    """A dedicated MQTT broker, because a worker subscribes to all uplinks."""
    return start_server(MosquittoServer())


@pytest.fixture
def full_stack(tmp_path, kafka, influxdb, elasticsearch, redis, rabbitmq):
    return lambda site: WorkerStack(tmp_path, site, kafka, influxdb, elasticsearch, redis, rabbitmq)
