"""A record that another producer wrote does not block the reader of its topic."""

import msgspec

from bridges.kafka.dead_letters import read_newest_dead_letters
from bridges.read_models.latest_values import LatestValueView
from domain.topics import Topic
from tests.topologies.runtime.support import get_metric_value


async def test_view_keeps_the_last_valid_value(client):
    values = [
        (b"1", b"[1]"),
        (b"1", b"[2]"),
        (b"1", b"{not json"),
        (b"\xff", b"[3]"),
        (b"2", b"{}"),
    ]
    await client.publish(Topic.ROOM_STATUS, 0, [(key, value, ()) for key, value in values])
    view = LatestValueView(client, Topic.ROOM_STATUS, list[int])
    assert await view.read_values() == {"1": msgspec.json.encode([2])}
    labels = {"component": "api", "reason": "unreadable_record"}
    assert get_metric_value(client, "sitewatch_discards_total", **labels) == 3


async def test_dead_letters_with_invalid_headers_are_listed(client):
    headers = [("building", b"x"), ("kind", b"control"), ("topic", None), ("reason", b"valid")]
    await client.publish(Topic.DEAD_LETTERS, 0, [(None, b"{", [header]) for header in headers])
    dead_letters = await read_newest_dead_letters(client, 10)
    assert [dead_letter.payload_text for dead_letter in dead_letters] == ["{"] * 4
