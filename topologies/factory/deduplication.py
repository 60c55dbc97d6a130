"""Duplicate detection for factory messages.

The digests of a factory's most recent messages are stored in a ring buffer of pages, so that a
checkpoint writes only the current page. Its capacity exceeds a broker's in-flight window.
"""

import msgspec
from xxhash import xxh3_64_digest

from tables.factories import DigestPage, FactoryTableValue, MonitoredFactory
from tables.state import State
from topologies.factory.envelope import FactoryEnvelope

_PAGE_COUNT = 32
_MESSAGES_PER_PAGE = 64


def register_message(
    envelope: FactoryEnvelope, factory: MonitoredFactory, state: State[FactoryTableValue]
) -> str | None:
    """Record the digests of `envelope` in `state` and return its archive object name.

    Return None if `factory` has already processed the message. The normalized data is compared, so
    a retransmission with another `published_at` is a duplicate, and a different image with the same
    `message_id` is not.
    """
    data, latest = envelope.data, factory.latest
    object_name = data.message_id
    id_digest = xxh3_64_digest(object_name.encode())
    content_digest = xxh3_64_digest(msgspec.json.encode(data))
    timestamps = factory.timestamps.get(envelope.source_type)
    # Skip the lookup if the id ends in a timestamp later than all previous ones: it is new.
    if not (
        timestamps
        and envelope.reported_at > timestamps.max_reported_at
        and object_name.endswith(data.source_timestamp)
    ):
        pages = (state.get(key) for key in list_page_keys(envelope.factory_id))
        known_digests = b"".join([page.digests for page in pages if isinstance(page, DigestPage)])
        if content_digest in known_digests or data in (latest.factory_state, latest.infra_state):
            return None
        if id_digest in known_digests:
            object_name = f"{object_name}-{content_digest.hex()}"
    page_index, slot_index = divmod(factory.accepted_count, _MESSAGES_PER_PAGE)
    key = f"seen/{envelope.factory_id}/{page_index % _PAGE_COUNT}"
    page = state.get(key)
    page_digests = page.digests if slot_index and isinstance(page, DigestPage) else b""
    state.put(key, DigestPage(page_digests + id_digest + content_digest))
    factory.accepted_count += 1
    return object_name


def list_page_keys(factory_id: str) -> list[str]:
    """Return the table keys of all digest pages of `factory_id`, whether or not they exist."""
    return [f"seen/{factory_id}/{page_index}" for page_index in range(_PAGE_COUNT)]
