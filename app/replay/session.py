"""One invocation of `sitewatch replay`: loads the site, runs the engine and prints the results."""

import os
import sys
import time
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import IO, NamedTuple

from app.replay.engine import ReplayEngine
from app.replay.history import read_history
from app.replay.jsonl import write_jsonl
from app.replay.progress import show_progress_bar
from app.replay.records import ReplayInput
from app.replay.sources import RecordingReader
from app.replay.summary import ReplaySummary
from app.replay.table import CsvOptions
from app.replay.text import TextReporter
from app.settings import load_settings
from app.terminal import escape_unprintable
from app.time_arguments import parse_time_argument
from bridges.history.base import History
from domain.errors import InputError
from domain.site.snapshot import Site
from domain.site.spec import RoomSpec, SiteSpec, compile_site


class OutputOptions(NamedTuple):
    is_jsonl: bool
    explain: bool


class ReplaySession:
    def __init__(self, site_path: Path | None, output_options: OutputOptions) -> None:
        self._settings = load_settings()
        self._output_options = output_options
        self._spec = SiteSpec()
        if path := site_path or self._settings.site:
            from app.site_file import load_site_file

            self._spec = load_site_file(path, self._settings)

    def replay_file(
        self, file: IO[bytes], encoding: str, options: CsvOptions, until: str | None
    ) -> None:
        """Replay the MQTT traffic or CSV in `file`. Raise `InputError` if it is unusable."""
        reader = RecordingReader(file, encoding)
        if not reader.is_csv and options != CsvOptions():
            raise InputError("--room, --sensor, --dates and --decimal are not for MQTT traffic")
        site = (
            self._compile_site_for_samples(options.room)
            if reader.is_csv
            else self._compile_site(self._spec)
        )
        until_timestamp = (
            None if until is None else parse_time_argument("--until", until, site.timezone)
        )
        with ExitStack() as stack:
            file_size = os.fstat(file.fileno()).st_size if sys.stderr.isatty() else 0
            if file_size and not (self._output_options.is_jsonl and sys.stdout.isatty()):
                stack.enter_context(show_progress_bar(lambda: reader.get_progress(file_size)))
            expected_sensors = () if reader.is_csv else site.room_id_by_sensor
            self._run_replay(
                site, reader.read_inputs(site, options), until_timestamp, expected_sensors
            )
        if reader.unused_columns:
            names = ", ".join(f"{name:.50}" for name in reader.unused_columns[:50])
            hint = "To read one, add it to the site's aliases."
            print(escape_unprintable(f"Not read: {names}. {hint}"), file=sys.stderr)

    def replay_history(
        self, history: History, room_id: int | None, since: str, until: str | None
    ) -> None:
        """Replay `history` for `room_id` (None: all rooms) from `since` to `until`."""
        site = self._compile_site_for_samples(room_id)
        room_ids = [room_id] if room_id else list(site.flows or site.rooms)
        if not room_ids:
            raise InputError("no room to replay: pass --room, or --config with rooms")
        start, end = (
            parse_time_argument("--since", since, site.timezone),
            parse_time_argument("--until", until or "0s", site.timezone),
        )
        if start >= end:
            raise InputError(f"--since {since!r} must be earlier than --until {until or 'now'!r}")
        self._run_replay(
            site, read_history(history, site, room_ids, start, end), min(end, time.time())
        )

    def _compile_site_for_samples(self, room_id: int | None) -> Site:
        """Compile the site. If no flow lists a room, attach all flows to the samples' rooms."""
        spec = self._spec
        room_ids = [room_id] if room_id else [room_spec.id for room_spec in spec.rooms] or [1]
        if not any(any(flow.selector) for flow in spec.flows):
            flows = [flow.model_copy(update={"rooms": room_ids}) for flow in spec.flows]
            spec = spec.model_copy(update={"flows": flows})
        if any(flow.selector.matches_all for _, _, flow in spec.iter_flow_entries()):
            unlisted_ids = set(room_ids).difference(room.id for room in spec.rooms)
            rooms = [*spec.rooms, *(RoomSpec(id=unlisted_id) for unlisted_id in unlisted_ids)]
            spec = spec.model_copy(update={"rooms": rooms})
        return self._compile_site(spec)

    def _compile_site(self, spec: SiteSpec) -> Site:
        return compile_site(spec, self._settings, environ=None)

    def _run_replay(
        self,
        site: Site,
        inputs: Iterable[ReplayInput],
        until: float | None,
        expected_sensors: Iterable[str] = (),
    ) -> None:
        is_jsonl, explain = self._output_options
        if is_jsonl:
            write_jsonl(ReplayEngine(site, explain).run(inputs, until), site, sys.stdout.buffer)
            return
        summary = ReplaySummary(site)
        engine = ReplayEngine(site, explain, summary.run_statistics)
        reporter = TextReporter(site, summary, expected_sensors)
        try:
            for result in engine.run(inputs, until):
                if lines := reporter.report_result(result):
                    _print_lines(lines)
        except KeyboardInterrupt:
            _print_lines(reporter.format_summary(engine.discard_counts))
            raise
        _print_lines(reporter.format_summary(engine.discard_counts))


def _print_lines(lines: Iterable[str]) -> None:
    print("\n".join(map(escape_unprintable, lines)), flush=True)
