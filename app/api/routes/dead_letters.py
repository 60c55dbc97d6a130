"""Route that lists rejected input messages and their reasons."""

import asyncio
from typing import Annotated

from aiokafka.errors import KafkaError
from fastapi import APIRouter, Depends, Query
from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from app.api.authorization import require_admin
from app.api.errors import ApiError
from app.api.services import InjectedServices
from app.api.visibility import InjectedDeniedSubjects
from bridges.kafka.dead_letters import read_newest_dead_letters

_EXCERPT_CHARACTERS = 2000
_TIMEOUT_SECONDS = 10

router = APIRouter(dependencies=[Depends(require_admin)], tags=["health"])


class DeadLetterResponse(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True)

    id: str
    received_at: float
    building_id: int
    topic: str
    reason: str
    detail: str
    origin: str
    payload: str
    """The payload as text, truncated to 2,000 characters."""
    is_truncated: bool


@router.get("/api/site/dead-letters", name="dead_letters")
async def list_dead_letters(
    services: InjectedServices,
    denied: InjectedDeniedSubjects,
    limit: Annotated[int, Query(ge=1, le=200)] = 50,
) -> list[DeadLetterResponse]:
    """List up to `limit` dead letters, newest first, except those of denied rooms' sensors."""
    if not services.kafka:
        raise ApiError(503, "this process has no connection to Kafka")
    try:
        dead_letters = await asyncio.wait_for(
            read_newest_dead_letters(services.kafka, limit), _TIMEOUT_SECONDS
        )
    except (KafkaError, TimeoutError):
        raise ApiError(503, "Kafka does not respond") from None
    return [
        DeadLetterResponse(
            id=dead_letter.id,
            received_at=dead_letter.mqtt_message.received_at,
            building_id=dead_letter.mqtt_message.source,
            topic=dead_letter.mqtt_message.topic,
            reason=dead_letter.reason,
            detail=dead_letter.detail,
            origin=dead_letter.origin,
            payload=dead_letter.payload_text[:_EXCERPT_CHARACTERS],
            is_truncated=len(dead_letter.payload_text) > _EXCERPT_CHARACTERS,
        )
        for dead_letter in dead_letters
        if not denied.is_named_in_message(dead_letter.mqtt_message.topic, dead_letter.payload_text)
    ]
