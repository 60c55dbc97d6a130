"""The HTTP input: receives the webhooks of ChirpStack and The Things Stack."""

import asyncio
import time

import msgspec
from fastapi import APIRouter, Depends, Request

from app.api.audit import skip_audit
from app.api.authentication import HTTP_INPUT_PATH
from app.api.errors import ApiError
from app.api.services import InjectedServices
from bridges.kafka.raw_records import encode_raw_record
from domain.records.messages import SITE_CLOCK, MqttMessage
from domain.site.snapshot import Site
from domain.topics import Topic, get_partition
from topologies.ingest.parsing.uplink import HTTP_INPUT_TOPIC, parse_uplink
from topologies.outputs import StageOutputs

_PUBLISH_TIMEOUT_SECONDS = 10

router = APIRouter(tags=["devices"])


@router.post(HTTP_INPUT_PATH, status_code=204, dependencies=[Depends(skip_audit)])
async def receive_uplink(services: InjectedServices, request: Request, event: str = "up") -> None:
    """Write the uplink in the body to Kafka, and answer once Kafka has it.

    It needs the input token. Any `event` but `up` is ignored, as are the other messages of The
    Things Stack. An invalid uplink is answered with 400 and becomes a dead letter.
    """
    site, payload = services.site(), await request.body()
    if len(payload) > (max_bytes := site.settings.uplinks.max_message_bytes):
        raise ApiError(413, f"the body has {len(payload)} bytes; the limit is {max_bytes}")
    if event != "up" or _is_other_things_stack_message(payload):
        return
    if (kafka := services.kafka) is None:
        raise ApiError(503, "this process has no connection to Kafka")
    message, outputs = MqttMessage(HTTP_INPUT_TOPIC, payload, time.time()), StageOutputs()
    if uplink := parse_uplink(message, site, outputs):
        message.source = _choose_source(uplink.dev_eui, site)
    destination = Topic.UPLINKS, get_partition(message.source, kafka.partition_count)
    try:
        await asyncio.wait_for(
            kafka.publish_all({destination: [encode_raw_record(message)]}), _PUBLISH_TIMEOUT_SECONDS
        )
    except TimeoutError:
        raise ApiError(503, "Kafka did not confirm the uplink; send it again") from None
    for dead_letter in outputs.dead_letters:
        raise ApiError(400, f"{dead_letter.reason}: {dead_letter.detail}")


def _is_other_things_stack_message(payload: bytes) -> bool:
    try:
        keys = msgspec.json.decode(payload, type=dict[str, msgspec.Raw])
    except (ValueError, RecursionError):
        return False
    return "end_device_ids" in keys and "uplink_message" not in keys


def _choose_source(dev_eui: str, site: Site) -> int:
    """Return the source in whose partition ingest expects `dev_eui`, so that it is not silent."""
    building_id = site.get_building_id(site.room_id_by_sensor.get(dev_eui))
    if building_id is not None:
        return building_id if building_id in site.brokers else SITE_CLOCK
    return next(iter(site.brokers)) if len(site.brokers) == 1 else SITE_CLOCK
