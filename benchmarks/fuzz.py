"""Feed mutated messages to each parser and its stage. No exception may escape."""

import json
import random
import re
import time
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import click
import msgspec

from app.simulation.factory import build_factory_state, build_image_snapshot, build_infra_state
from app.simulation.uplinks import ENVELOPE_FORMATS, build_uplink
from domain.records.messages import ClockTick, MqttMessage
from domain.site.snapshot import Site
from tables.factories import FactoryTableValue
from tables.sensors import SensorTableValue
from tables.state import State
from topologies.ingest.parsing.uplink import parse_uplink
from topologies.outputs import StageOutputs
from topologies.pipeline import FACTORY, INGEST

_START_TIMESTAMP = 1_790_000_040.0
_DEV_EUIS = [f"{number:016x}" for number in range(1, 5)]
_SITE = Site(room_id_by_sensor=dict.fromkeys(_DEV_EUIS[:3], 1), factories=("plant-a",))
_MESSAGES_PER_ROUND = 300
"""Messages between two restarts of the stage."""

_SCALAR_PATTERN = re.compile(rb'"(?:[^"\\]|\\.)*"|[-+.\w]+')
_EDGE_CASE_TOKENS = [
    *b"null true false 0 -0.0 -1 1e308 -1e308 1e999 1e-999 NaN Infinity -Infinity [] {}".split(),
    *rb'"" "NaN" "1e999" "12.5" "open" "\ud800" "\u0000" "../.." [null] [[{}]] {"":{}}'.split(),
    b'"0001-01-01T00:00:00+23:59"',
    b'"9999-12-31T23:59:59.999999999-23:59"',
    b'"2026-09-21T14:00:00"',
    b'"\xff\xfe"',
    b'"%b"' % (b"x" * 5000),
    b"9" * 400,
    b"9" * 5000,
    b"[" * 200 + b"]" * 200,
    b'{"a":' * 3000 + b"1" + b"}" * 3000,
]

RecordHandler = Callable[[MqttMessage | ClockTick, StageOutputs], None]


class FuzzTarget(NamedTuple):
    generate_message: Callable[[random.Random, float], tuple[str, bytes]]
    create_handler: Callable[[State[Any]], RecordHandler]
    value_type: Any


def _generate_uplink_message(rng: random.Random, timestamp: float) -> tuple[str, bytes]:
    values = {"temperature": 21.5, "co2": rng.randrange(50_000), "state": "open", "pir": True}
    return build_uplink(
        rng.choice(_DEV_EUIS), timestamp, values, envelope=rng.choice(ENVELOPE_FORMATS)
    )


def _create_ingest_handler(state: State[SensorTableValue]) -> RecordHandler:
    stage = INGEST.create_stage(state)

    def process_record(record: MqttMessage | ClockTick, outputs: StageOutputs) -> None:
        if (
            parsed := record
            if isinstance(record, ClockTick)
            else parse_uplink(record, _SITE, outputs)
        ):
            stage.process_record(parsed, _SITE, outputs)

    return process_record


def _generate_factory_message(rng: random.Random, timestamp: float) -> tuple[str, bytes]:
    builders = (build_factory_state, build_infra_state, build_image_snapshot)
    return rng.choice(builders)("plant-a", timestamp)


def _create_factory_handler(state: State[FactoryTableValue]) -> RecordHandler:
    stage = FACTORY.create_stage(state)
    return lambda record, outputs: stage.process_record(record, _SITE, outputs)


TARGETS = {
    "uplinks": FuzzTarget(
        _generate_uplink_message, _create_ingest_handler, INGEST.table.value_type
    ),
    "factory": FuzzTarget(
        _generate_factory_message, _create_factory_handler, FACTORY.table.value_type
    ),
}


def _insert_placeholder(document: Any, rng: random.Random) -> None:
    """Replace one random scalar, array or object in `document` with a placeholder."""
    key = rng.choice(list(document) if isinstance(document, dict) else range(len(document)))
    if document[key] and isinstance(document[key], (dict, list)) and rng.random() < 0.7:
        _insert_placeholder(document[key], rng)
    else:
        document[key] = "<placeholder>"


def mutate_payload(payload: bytes, rng: random.Random) -> bytes:
    if rng.random() < 0.4:
        document = json.loads(payload)
        _insert_placeholder(document, rng)
        return (
            json.dumps(document).encode().replace(b'"<placeholder>"', rng.choice(_EDGE_CASE_TOKENS))
        )
    for _ in range(rng.randint(1, 3)):
        if rng.random() < 0.8 and (tokens := list(_SCALAR_PATTERN.finditer(payload))):
            (start, end), replacement = rng.choice(tokens).span(), rng.choice(_EDGE_CASE_TOKENS)
        else:
            start = rng.randint(0, len(payload))
            end, replacement = (
                start + rng.choice((0, 1, 20, 10_000)),
                rng.randbytes(rng.randrange(3)),
            )
        payload = payload[:start] + replacement + payload[end:]
    return payload


def run_fuzz_round(
    target: FuzzTarget, state: State[Any], now: float, rng: random.Random
) -> StageOutputs:
    """Process mutated messages from time `now`, and check that outputs and `state` serialize."""
    process_record, outputs = target.create_handler(state), StageOutputs()
    for step in range(_MESSAGES_PER_ROUND):
        timestamp = now + step * 10
        if step % 6 == 0:
            process_record(ClockTick(timestamp), outputs)
        topic, payload = target.generate_message(rng, timestamp)
        if rng.random() < 0.05:
            topic = topic[: rng.randrange(len(topic))] + rng.choice(("", "/", "/..", "/\n", "/é"))
        message = MqttMessage(
            topic, mutate_payload(payload, rng), timestamp, retained=rng.random() < 0.05
        )
        try:
            process_record(message, outputs)
        except Exception as error:
            error.add_note(repr(message))
            raise
    for records in (
        outputs.readings,
        outputs.anomalies,
        outputs.alerts,
        outputs.alarms,
        outputs.factory_events,
    ):
        for record in records:
            msgspec.json.decode(msgspec.json.encode(record), type=type(record))
    for dead_letter in outputs.dead_letters:
        dead_letter.detail.encode()
    for key, value in state.items():
        state[key] = msgspec.json.decode(msgspec.json.encode(value), type=target.value_type)
    return outputs


@click.command(help=__doc__)
@click.option("--seconds", default=120.0, help="How long to fuzz each parser.")
@click.option("--only", type=click.Choice(list(TARGETS)), help="Fuzz just this parser.")
@click.option("--seed", default=1)
def command(seconds: float, only: str | None, seed: int) -> None:
    results = {}
    for name in [only] if only else TARGETS:
        rng, state = random.Random(seed), State[Any]()
        counts: Counter[str] = Counter()
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            outputs = run_fuzz_round(
                TARGETS[name], state, _START_TIMESTAMP + counts["messages"] * 10, rng
            )
            counts.update(
                messages=_MESSAGES_PER_ROUND,
                ignored=len(outputs.ignored_reasons),
                rejected=len(outputs.dead_letters),
            )
        results[name] = counts
        click.echo(f"{name}: no exception in {counts['messages']:,} messages")
    click.echo(json.dumps(results))
