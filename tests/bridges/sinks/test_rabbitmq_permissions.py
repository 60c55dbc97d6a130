"""Accounts with limited permissions, on a real RabbitMQ."""

import json

import aio_pika
import pytest
from aiormq.exceptions import ChannelAccessRefused

from bridges.common.monitor import HealthMonitor
from bridges.sinks.rabbitmq import RabbitAlertSink
from bridges.sinks.settings import RabbitSettings
from tests.bridges.sinks.support import deliver_records
from tests.bridges.sinks.test_rabbitmq import drain_queue, make_alert
from tests.servers import RabbitMQServer

PERMISSIONS = {
    "guest": (".*", ".*", ".*"),
    "exchange-only": ("^alerts$", "^alerts$", "^$"),
    "write-only": ("^$", ".*", "^$"),
    "read-only": ("^$", "^$", ".*"),
    "documented": ("^(alerts|parked)$", r"^(alerts|amq\.default)$", "^$"),
}
DEFINITIONS = {
    "vhosts": [{"name": "/"}],
    "users": [{"name": name, "password": "guest", "tags": []} for name in PERMISSIONS],
    "permissions": [
        {"user": name, "vhost": "/", "configure": configure, "write": write, "read": read}
        for name, (configure, write, read) in PERMISSIONS.items()
    ],
}


async def test_limited_accounts_publish_routable_alerts_and_fail_the_permission_check(start_server):
    server = start_server(
        RabbitMQServer(
            {"load_definitions": "{folder}/definitions.json"},
            files={"definitions.json": json.dumps(DEFINITIONS)},
        )
    )
    monitor = HealthMonitor()

    def create_sink(user):
        url = server.url.replace("guest", user, 1)
        settings = RabbitSettings(url=url, alert_exchange="alerts", fallback_queue="parked")
        return RabbitAlertSink(settings, monitor)

    async def check_permissions(user):
        sink = create_sink(user)
        try:
            await sink.check_permissions()
        finally:
            await sink.close()

    await check_permissions("documented")
    async with await aio_pika.connect(server.url) as connection:
        channel = await connection.channel()
        queue = await channel.declare_queue(exclusive=True)
        exchange = await channel.declare_exchange("alerts", "topic", durable=True)
        await queue.bind(exchange, "#")
        await check_permissions("documented")
        for user, resource in (("exchange-only", r"amq\.default"), ("read-only", "alerts")):
            with pytest.raises(
                ChannelAccessRefused, match=f"write access to exchange '{resource}'"
            ):
                await check_permissions(user)
        assert await drain_queue(queue) == []

        await queue.unbind(exchange, "#")
        await queue.bind(exchange, "alert.urgent.*")
        alerts = [make_alert("a"), make_alert("b", "VENTILATION_RECOMMEND"), make_alert("c")]
        for user in ("exchange-only", "write-only"):
            (rejection,) = await deliver_records(create_sink(user), *alerts)
            assert rejection.batch_index == 1 and "no queue is bound" in rejection.reason
            assert [message.message_id for message in await drain_queue(queue)] == ["a", "c"]
            if user == "exchange-only":
                assert "ACCESS_REFUSED" in monitor.components["sink:rabbitmq-alerts:fallback"].error

        assert await deliver_records(create_sink("documented"), *alerts) == []
        assert len(await drain_queue(await channel.get_queue("parked"))) == 1
        assert "sink:rabbitmq-alerts:fallback" not in monitor.components
