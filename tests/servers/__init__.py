"""Real servers for tests and benchmarks, installed on first use and run as child processes.

    with KafkaServer() as kafka:
        print(kafka.url)

Importing this package needs no pytest; the fixtures are in `tests.servers.fixtures`.
"""

from tests.servers.dynamodb import DynamoDBServer
from tests.servers.elasticsearch import ElasticsearchServer
from tests.servers.influxdb import InfluxDBServer
from tests.servers.install.cache import ServerUnavailableError
from tests.servers.kafka import KafkaServer
from tests.servers.mosquitto import MosquittoServer
from tests.servers.network import find_free_port
from tests.servers.opensearch import OpenSearchServer
from tests.servers.postgres import PostgresServer
from tests.servers.rabbitmq import RabbitMQServer
from tests.servers.redis import RedisServer, UpstreamRedisServer
from tests.servers.s3 import S3Server
from tests.servers.server import ManagedServer, ServerStartError

SERVERS: dict[str, type[ManagedServer]] = {
    server_class.name: server_class
    for server_class in (
        KafkaServer,
        MosquittoServer,
        RedisServer,
        RabbitMQServer,
        InfluxDBServer,
        ElasticsearchServer,
        PostgresServer,
        S3Server,
        DynamoDBServer,
    )
}

__all__ = [
    "SERVERS",
    "DynamoDBServer",
    "ElasticsearchServer",
    "InfluxDBServer",
    "KafkaServer",
    "ManagedServer",
    "MosquittoServer",
    "OpenSearchServer",
    "PostgresServer",
    "RabbitMQServer",
    "RedisServer",
    "S3Server",
    "ServerStartError",
    "ServerUnavailableError",
    "UpstreamRedisServer",
    "find_free_port",
]
