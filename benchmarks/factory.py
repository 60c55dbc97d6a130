"""The factory stage: messages per CPU-second, and the cost of a refresh and of a checkpoint."""

import json
import random
import time
from collections import Counter
from collections.abc import Iterator

import click
import msgspec

from app.simulation.factory import build_factory_state, build_infra_state
from domain.records.messages import ClockTick, MqttMessage
from domain.site.snapshot import Site
from tables.factories import FactoryTableValue
from tables.state import State
from topologies.outputs import StageOutputs
from topologies.pipeline import FACTORY

_START_TIMESTAMP = 1_800_000_000
_CHECKPOINT_SECONDS = 5


def _generate_messages(
    factory_count: int, second: int, rng: random.Random
) -> Iterator[MqttMessage]:
    """Yield the messages of `second`: factory state every 3 s, and infra state every 20 s."""
    timestamp = _START_TIMESTAMP + second
    for index in range(factory_count):
        factory_id = f"factory-{index}"
        if (second + index) % 3 == 0:
            temperature, fire = round(rng.uniform(20, 35), 2), round(rng.random() ** 8 / 2, 2)
            yield MqttMessage(
                *build_factory_state(factory_id, timestamp, temperature=temperature, fire=fire),
                timestamp,
            )
        if (second + index) % 20 == 0:
            yield MqttMessage(
                *build_infra_state(factory_id, timestamp, node_count=3, cpu=rng.randrange(100)),
                timestamp,
            )


def measure_factory_stage(factory_count: int, minutes: int) -> dict[str, float]:
    """Return the CPU cost of `factory_count` factories over `minutes`, with output encoding."""
    state = State[FactoryTableValue]()
    stage, site, rng = FACTORY.create_stage(state), Site(), random.Random(0)
    encode = msgspec.json.Encoder().encode
    cpu_seconds = dict.fromkeys(("messages", "ticks", "checkpoints"), 0.0)
    counts: Counter[str] = Counter()

    def process_records(phase: str, records: list[MqttMessage] | list[ClockTick]) -> None:
        outputs, started_at = StageOutputs(), time.process_time()
        for record in records:
            stage.process_record(record, site, outputs)
        encoded = [encode(event) for event in outputs.factory_events]
        cpu_seconds[phase] += time.process_time() - started_at
        counts[phase] += len(records)
        assert len(encoded) >= len(records) and not outputs.dead_letters

    for second in range(1, minutes * 60 + 1):
        if second % 60 == 0:
            process_records("ticks", [ClockTick(_START_TIMESTAMP + second)])
        process_records("messages", list(_generate_messages(factory_count, second, rng)))
        if second % _CHECKPOINT_SECONDS == 0:
            started_at = time.process_time()
            counts["bytes"] += sum(len(encode(state.get(key))) for key in state.changed_keys)
            state.changed_keys.clear()
            cpu_seconds["checkpoints"] += time.process_time() - started_at
            counts["checkpoints"] += 1
    return {
        "factories": factory_count,
        "messages": counts["messages"],
        "messages_per_cpu_second": round(counts["messages"] / sum(cpu_seconds.values())),
        "refresh_ms": round(cpu_seconds["ticks"] / counts["ticks"] * 1000, 2),
        "checkpoint_ms": round(cpu_seconds["checkpoints"] / counts["checkpoints"] * 1000, 2),
        "checkpoint_kb": round(counts["bytes"] / counts["checkpoints"] / 1000),
    }


@click.command()
@click.option("--factories", type=click.IntRange(1, 1000), multiple=True, default=(10, 1000))
@click.option("--minutes", type=click.IntRange(1), default=5, help="Simulated time per size.")
def command(factories: tuple[int, ...], minutes: int) -> None:
    """Measure the factory stage. A refresh covers all factories; every fifth writes graphs."""
    results = [measure_factory_stage(count, minutes) for count in factories]
    for result in results:
        click.echo("  ".join(f"{name} {value:,}" for name, value in result.items()))
    click.echo(json.dumps({"results": results}))
