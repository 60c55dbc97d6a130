"""A broker whose `${VARIABLE}` is not set keeps its session."""

from contextlib import closing

from bridges.control_store.database import open_store
from bridges.control_store.settings import StoreSettings
from bridges.control_store.watcher import SiteWatcher
from domain.settings.stages import StageSettings
from tests.bridges.control_store.sites import apply_document
from tests.bridges.mqtt.harness import make_payloads, publish_payloads, stop_task


async def test_queued_messages_survive_an_unset_variable(harness, mosquitto, tmp_path):
    topic = f"{harness.name}/up"

    async def load_broker(watcher, **fields):
        broker = {"buildingId": 1, "brokerUrl": mosquitto.url, "topic": topic, **fields}
        apply_document(store, {"brokers": [broker]})
        await watcher.refresh()
        return watcher().brokers[1]

    with closing(open_store(StoreSettings(), tmp_path)) as store:
        running_watcher, restarted_watcher = (
            SiteWatcher(store, StageSettings(), harness.monitor) for _ in range(2)
        )
        broker = await load_broker(running_watcher)
        _, task = harness.start_subscriber(broker)
        await harness.wait_for_broker_state(is_up=True)
        assert await load_broker(running_watcher, username="${UNSET_USER}") == broker
        assert "UNSET_USER" in harness.monitor.components["broker-settings:1"].error
        await stop_task(task)

        await publish_payloads(mosquitto, topic, make_payloads(5))
        subscriber, _ = harness.start_subscriber(
            await load_broker(restarted_watcher, username="${UNSET_USER}")
        )
        assert "UNSET_USER" in (await harness.wait_for_broker_state(is_up=False)).error
        subscriber.update_broker(await load_broker(restarted_watcher, username=None))
        assert await harness.wait_for_payloads(5) == make_payloads(5)
