"""Faults of workers, servers, links, clocks and operators, and a seeded schedule of them."""

import signal
import time
from functools import partial
from itertools import chain

from benchmarks.chaos.clock import SHIFT_SECONDS_BY_SIGNAL, ClockShift
from tests.support.polling import wait_until

SINK_SERVERS = ("influxdb", "elasticsearch", "redis", "rabbitmq")
_MAX_WORKERS = 3
_SLOW_BYTES_PER_SECOND = 32_000
_REPEATED_FAULTS = ("kill", "kill", "sigterm", "sigstop", "partition", "slow-link", "clock-jump")


def _print_target(target):
    print(f"    {getattr(target, 'name', 'worker')} on port {target.port}", flush=True)


class FaultInjector:
    def __init__(self, random, workers, create_worker, servers, links, operator):
        """`servers` maps names to the nodes that may be stopped, and `links` to their proxies.

        `workers` is modified in place.
        """
        self._random = random
        self._workers = workers
        self._create_worker = create_worker
        self._operator = operator
        self.failed_stop_count = 0
        self.clock_shifts = []
        self.actions = {
            "kill": self._kill_worker,
            "sigterm": self._terminate_worker,
            "sigstop": self._suspend_worker,
            "join": self._add_worker,
            "clock-jump": self._shift_clock,
            "site-edit": operator.edit_site,
            "restore-store": self._restore_store,
        }
        all_links = list(chain.from_iterable(links.values()))
        self.actions["partition"] = partial(self._cut_link, all_links)
        self.actions["slow-link"] = partial(self._limit_link, all_links)
        if "kafka" in links:
            self.actions["partition-kafka"] = partial(self._cut_link, links["kafka"])
            self.actions["slow-kafka"] = partial(self._limit_link, links["kafka"])
        # Each of these stops all sensor messages, for long enough that `HealthAuditor` probes.
        # The brokers are left out: a factory that cannot be heard for a minute is a true alarm.
        if "rabbitmq" in links:
            groups = [links["rabbitmq"], links["kafka"]]
            self.actions["long-partition"] = partial(self._cut_links, groups, 68, 72)
        for name, nodes in servers.items():
            self.actions[f"restart-{name}"] = partial(self._restart_server, nodes)
        if "kafka" in servers:
            self.actions["crash-kafka"] = partial(
                self._restart_server, servers["kafka"], crash=True
            )
            self.actions["hang-kafka"] = partial(self._suspend_server, servers["kafka"])
        if sinks := [node for name in SINK_SERVERS for node in servers.get(name, ())]:
            self.actions["hang-sink"] = partial(self._suspend_server, sinks)

    def build_schedule(self, count, only=()):
        """Return `count` fault types in shuffled rounds, restricted to `only` if it is given.

        By default a round has every type once, and `_REPEATED_FAULTS`.
        """
        fault_types = list(only) or [*self.actions, *_REPEATED_FAULTS]
        schedule = []
        while len(schedule) < count:
            schedule += self._random.sample(fault_types, len(fault_types))
        return schedule[:count]

    def _sleep_randomly(self, min_seconds, max_seconds):
        time.sleep(self._random.uniform(min_seconds, max_seconds))

    def _choose_target(self, candidates):
        target = self._random.choice(candidates)
        _print_target(target)
        return target

    def _choose_live_worker(self):
        """Return a random worker once it has started, so that the fault interrupts processing."""
        worker = self._choose_target(self._workers)
        self._wait_until_started(worker)
        return worker

    def _wait_until_started(self, worker):
        wait_until(
            lambda: not worker.running or worker.send_request("/health/live")[0],
            describe=worker.read_log,
        )

    def _stop_worker(self, worker):
        self._wait_until_started(worker)
        if exit_code := worker.stop():
            print(f"  the worker exited with code {exit_code}", flush=True)
            self.failed_stop_count += 1

    def _kill_worker(self):
        worker = self._choose_live_worker()
        worker.kill()
        self._sleep_randomly(0, 4)
        worker.start(wait=False)

    def _terminate_worker(self):
        worker = self._choose_live_worker()
        self._stop_worker(worker)
        self._sleep_randomly(0, 2)
        worker.start(wait=False)

    def _suspend_worker(self):
        """Suspend a worker, usually past its session timeout, so that it loses its partitions."""
        worker = self._choose_live_worker()
        worker.send_signal(signal.SIGSTOP)
        self._sleep_randomly(4, 14)
        worker.send_signal(signal.SIGCONT)

    def _add_worker(self):
        if len(self._workers) == _MAX_WORKERS:
            removed_worker = self._choose_live_worker()
            self._stop_worker(removed_worker)
            self._workers.remove(removed_worker)
        self._workers.append(self._create_worker().start(wait=False))

    def _restart_server(self, nodes, crash=False):
        server = self._choose_target(nodes)
        (server.kill if crash else server.stop)()
        self._sleep_randomly(3, 6)
        server.start()

    def _suspend_server(self, nodes):
        server = self._choose_target(nodes)
        server.pause()
        self._sleep_randomly(5, 25)
        server.resume()

    def _cut_link(self, links):
        self._cut_links([[link] for link in links], 4, 15)

    def _cut_links(self, link_groups, min_seconds, max_seconds):
        """Cut all links of one of `link_groups`."""
        links = self._random.choice(link_groups)
        for link in links:
            _print_target(link)
            link.is_connected.clear()
        self._sleep_randomly(min_seconds, max_seconds)
        for link in links:
            link.is_connected.set()

    def _limit_link(self, links):
        link = self._choose_target(links)
        link.bytes_per_second = _SLOW_BYTES_PER_SECOND
        self._sleep_randomly(4, 12)
        link.bytes_per_second = None

    def _shift_clock(self):
        worker = self._choose_live_worker()
        reset_signal, *shift_signals = SHIFT_SECONDS_BY_SIGNAL
        shift_signal, started_at = self._random.choice(shift_signals), time.time()
        shift_seconds = SHIFT_SECONDS_BY_SIGNAL[shift_signal]
        print(f"    {shift_seconds=}", flush=True)
        worker.send_signal(shift_signal)
        self._sleep_randomly(4, 12)
        worker.send_signal(reset_signal)
        self.clock_shifts.append(ClockShift(shift_seconds, started_at, time.time()))

    def _restore_store(self):
        for worker in self._workers:
            self._stop_worker(worker)
        self._operator.restore_store()
        for worker in self._workers:
            worker.start(wait=False)
