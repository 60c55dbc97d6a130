from bridges.kafka.aiokafka_adapter import get_network_client


async def test_consumer_closes_before_its_background_tasks_have_started(client):
    async with client.open_consumer() as consumer:
        network_client = get_network_client(consumer)
        connections = list(network_client._conns.values())
        consumer._coordinator._reset_committed_task.cancel()
    assert not any(connection.connected() for connection in connections)
    assert network_client._sync_task is None


async def test_consumer_closes_after_a_timeout_cancelled_the_wait_for_its_connections(client):
    async with client.open_consumer() as consumer:
        await consumer.topics()
        connections = list(get_network_client(consumer)._conns.values())
        for connection in connections:
            connection._closed_fut.cancel()
    assert connections
    assert not any(connection.connected() for connection in connections)
