"""`python -m benchmarks chaos`."""

import json
import signal
import sys
import threading
import time
import traceback
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import click

from benchmarks.chaos import scenario
from benchmarks.chaos.faults import SINK_SERVERS, FaultInjector
from benchmarks.chaos.observers import HealthAuditor, WebhookReceiver
from benchmarks.chaos.reconcile import (
    ERROR_TYPES,
    Reconciliation,
    list_expected_open_alarms,
    list_open_alarms,
)
from benchmarks.chaos.store_operator import StoreOperator
from benchmarks.chaos.traffic import (
    TrafficGenerator,
    build_site,
    publish_empty_uplinks,
    publish_factory_messages,
)
from benchmarks.support.pacing import run_in_thread
from benchmarks.support.rabbitmq import count_queued_messages
from tests import servers as test_servers
from tests.app.worker.sites import is_subscribed
from tests.app.worker.stack import WorkerStack
from tests.servers.kafka import start_kafka_cluster
from tests.support.network_link import NetworkLink
from tests.support.polling import wait_until

_SERVER_CLASSES = (
    test_servers.InfluxDBServer,
    test_servers.ElasticsearchServer,
    test_servers.RedisServer,
    test_servers.RabbitMQServer,
    test_servers.PostgresServer,
)
_DRAIN_MARGIN_SECONDS = 10
FAILURE_KEYS = (*ERROR_TYPES, "exits", "undrained", "false_ok", "failed_injections")


@click.command()
@click.option("--seed", type=int, default=1, show_default=True)
@click.option("--faults", type=click.IntRange(0), default=20, show_default=True)
@click.option(
    "--rate", type=click.IntRange(10), default=500, show_default=True, help="Messages a second."
)
@click.option("--kafka-nodes", type=click.IntRange(1, 3), default=1, show_default=True)
@click.option("--only", multiple=True, metavar="KIND", help="Only these kinds of fault.")
@click.option("--guards/--no-guards", default=True, help="Without them, it must report loss.")
@click.option(
    "--logs", type=click.Path(path_type=Path), help="Write the workers' logs to this directory."
)
def command(seed, faults, rate, kafka_nodes, only, guards, logs):
    """Break workers and servers under load, then check every sink.

    SIGTERM skips the remaining faults; the sinks are still checked.
    """
    stop_event = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop_event.set())
    if logs:
        logs.mkdir(parents=True, exist_ok=True)
    with ExitStack() as exit_stack:
        directory = Path(exit_stack.enter_context(TemporaryDirectory(prefix="sitewatch-chaos-")))
        servers = {
            server_class.name: exit_stack.enter_context(server_class())
            for server_class in _SERVER_CLASSES
        }
        nodes = exit_stack.enter_context(start_kafka_cluster(kafka_nodes))
        stoppable_nodes = {name: [server] for name, server in servers.items()} | {"kafka": nodes}
        servers["kafka"] = SimpleNamespace(url=",".join(node.url for node in nodes))
        result = run_chaos(
            directory, servers, stoppable_nodes, seed, faults, rate, only, guards, logs, stop_event
        )
    print(json.dumps(result))
    sys.exit(any(result[key] for key in FAILURE_KEYS))


def run_chaos(
    directory,
    servers,
    stoppable_nodes,
    seed,
    faults,
    rate,
    only=(),
    guards=True,
    log_directory=None,
    stop_event=None,
):
    """Inject `faults` faults at `rate` messages per second, and return the error counts.

    `stoppable_nodes` maps names to the nodes of `servers` that may be stopped or cut off.
    No further fault is injected once `stop_event` is set.
    """
    random = Random(seed)
    with ExitStack() as exit_stack:
        enter = exit_stack.enter_context
        brokers = {key: enter(test_servers.MosquittoServer()) for key in scenario.BUILDING_IDS}
        nodes = stoppable_nodes | {"mosquitto": [*brokers.values()]}
        links = {name: [enter(NetworkLink(node)) for node in nodes[name]] for name in nodes}
        for node, link in zip(nodes.get("kafka", ()), links.get("kafka", ()), strict=True):
            node.advertised_port = link.port
            node.restart()
        broker_urls = {key: _route_through_links(it.url, links) for key, it in brokers.items()}
        sinks = {name: servers[name] for name in SINK_SERVERS}
        stack = enter(WorkerStack(directory, build_site(broker_urls), servers["kafka"], **sinks))
        webhook = enter(WebhookReceiver())
        stack.settings |= {
            "store_url": servers["postgres"].create_database(),
            "kafka_checkpoint_seconds": 5,
            "objects_folder": directory / "objects",
            "webhook_url": webhook.url,
            "webhook_secret": "0123456789abcdef" * 4,
            "webhook_per_minute": 6000,
        }
        linked_urls = {
            key: _route_through_links(value, links)
            for key, value in stack.settings.items()
            if key.endswith("_url")
        }

        def create_worker():
            module = "worker" if guards else "unguarded"
            worker = stack.create_worker(f"benchmarks.chaos.{module}", **linked_urls)
            worker.log_path = (log_directory or directory) / worker.log_path.name
            return worker

        # The factories report until the end, since their silence would be a true alarm.
        factory_payloads = []
        enter(run_in_thread(partial(publish_factory_messages, brokers[1], factory_payloads)))
        workers = [create_worker().start(wait=False) for _ in range(2)]
        wait_until(
            lambda: all(any(is_subscribed(it, key) for it in workers) for key in brokers),
            describe=workers[0].read_log,
        )
        operator = StoreOperator(stack, servers["postgres"], broker_urls)
        operator.back_up_store()
        injector = FaultInjector(random, workers, create_worker, nodes, links, operator)
        if unknown := set(only) - injector.actions.keys():
            raise click.UsageError(
                f"no fault {unknown.pop()}; choose from {', '.join(injector.actions)}"
            )
        traffic = TrafficGenerator(brokers, rate)
        sensor_queue = servers["rabbitmq"].url, f"{stack.name}.sensors"
        auditor = HealthAuditor(*sensor_queue, workers)
        factory_payloads.clear()  # the broker keeps nothing from before the first subscription
        traffic.start()
        auditor.start()
        exit_count = fault_count = failed_injection_count = 0
        for fault_type in injector.build_schedule(faults, only):
            time.sleep(random.uniform(1, 5))
            if stop_event and stop_event.is_set():
                break
            _print_progress(f"fault {fault_count + 1}: {fault_type}", traffic, auditor)
            try:
                injector.actions[fault_type]()
            except Exception:  # the outputs so far are still checked
                traceback.print_exc()
                failed_injection_count += 1
                break
            fault_count += 1
            exit_count += _restart_exited_workers(workers)
        time.sleep(3)
        auditor.stop()
        traffic.stop()
        # The checks can outlast the 5 minutes after which silent sensors are a true alarm.
        enter(run_in_thread(partial(publish_empty_uplinks, brokers)))
        expected_payloads = set(factory_payloads)

        _print_progress("draining", traffic, auditor)
        is_drained = _wait_until_drained(workers, traffic, sensor_queue, guards)
        print(f"{time.strftime('%X')} checking the sinks", flush=True)
        exit_count += injector.failed_stop_count + _restart_exited_workers(workers)
        error_counts = Reconciliation(stack, traffic, workers[0], webhook.alarms).check_all_sinks(
            expected_payloads, injector.clock_shifts
        )
    return {
        "seed": seed,
        "sent": traffic.uplink_count + len(expected_payloads),
        "uplinks": traffic.uplink_count,
        "faults": fault_count,
        **error_counts,
        "exits": exit_count,
        "undrained": int(not is_drained),
        "false_ok": auditor.false_ok_count,
        "failed_injections": failed_injection_count,
        "stalled_probes": auditor.stalled_probe_count,
        "longest_stall_seconds": auditor.longest_stall_seconds,
    }


def _print_progress(step, traffic, auditor):
    counts = f"{traffic.uplink_count} uplinks sent, {auditor.message_count} delivered"
    print(f"{time.strftime('%X')} {step} ({counts})", flush=True)


def _route_through_links(url, links):
    for server_links in links.values():
        for link in server_links:
            url = link.rewrite_url(url)
    return url


def _restart_exited_workers(workers):
    """Restart the `workers` that exited unexpectedly, and return their count."""
    exited_workers = [worker for worker in workers if not worker.running]
    for worker in exited_workers:
        print(f"a worker exited unexpectedly:\n{worker.read_log()[-2000:]}")
        worker.kill()
        worker.start(wait=False)
    return len(exited_workers)


def _wait_until_drained(workers, traffic, sensor_queue, guards):
    """Return whether the `workers` that took the faults catch up by themselves in time.

    Without `guards`, the outputs may stay incomplete.
    """
    message_count, changed_at = 0, time.monotonic()

    def is_drained():
        nonlocal message_count, changed_at
        time.sleep(1)
        if message_count != (message_count := count_queued_messages(*sensor_queue)):
            changed_at = time.monotonic()
        # The factories still report, so lag is never zero: all that is pending must be newer.
        max_delay_seconds = time.monotonic() - changed_at - _DRAIN_MARGIN_SECONDS
        is_idle = all(
            health.get("status") == "ok"
            and all(it["delaySeconds"] < max_delay_seconds for it in health["progress"].values())
            for health in (worker.get_health() for worker in workers)
        )
        if not (is_idle and guards):
            return is_idle
        open_alarms = list_open_alarms(workers[0])
        return message_count >= traffic.uplink_count and open_alarms == list_expected_open_alarms(
            traffic
        )

    try:
        return wait_until(is_drained, 240 + traffic.uplink_count / 1000)
    except TimeoutError:
        for health in (worker.get_health() for worker in workers):
            print(f"not drained: down={health.get('down')}, lag={sum(health['lag'].values())}")
        return False
