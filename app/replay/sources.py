"""Detects the format of a recording (MQTT traffic or CSV) and reads it."""

import io
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import IO

from app.replay.records import ReplayInput
from app.replay.table import CsvOptions, CsvReader, find_header
from app.replay.traffic import MAX_LINE_CHARS, read_traffic
from domain.errors import InputError
from domain.site.snapshot import Site

_MAX_HEAD_LINES = 100


class RecordingReader:
    """Reads `file` as MQTT traffic in JSON Lines or as CSV. Raises `InputError` if neither."""

    def __init__(self, file: IO[bytes], encoding: str = "utf-8-sig") -> None:
        try:
            self._text = io.TextIOWrapper(file, encoding, errors="replace")
        except LookupError:
            raise InputError(f"there is no encoding named {encoding!r}") from None
        self._lines = self._read_lines()
        self._head_lines: list[str] = []
        self._character_count = 0
        self._csv_reader: CsvReader | None = None
        for line in self._lines:
            self._head_lines.append(line)
            if (
                len(self._head_lines) == 2
                and self._head_lines[0] in ("[\n", "{\n")
                and line[0] in " \t"
            ):
                jq_filter = "'.[]'" if self._head_lines[0] == "[\n" else "."
                raise InputError(
                    f"the input is indented JSON; `jq -c {jq_filter}` puts each object on a line"
                )
            if line.lstrip().startswith("{") and line.strip() != "{":
                self.is_csv = False
                return
            if (
                len(self._head_lines) == _MAX_HEAD_LINES
                or self._character_count > MAX_LINE_CHARS * 2
            ):
                break
        self.is_csv = not all(line.isspace() for line in self._head_lines)
        if not self.is_csv and len(self._head_lines) < _MAX_HEAD_LINES:
            raise InputError("the input is empty: it has no message and no table row")

    def read_inputs(self, site: Site, options: CsvOptions | None = None) -> Iterator[ReplayInput]:
        """Return the replay inputs for `site`.

        The call and the iteration may raise `InputError`.
        """
        if not self.is_csv:
            return read_traffic(chain(self._head_lines, self._lines), site.timezone)
        header = find_header(self._head_lines, site)
        if header is None:
            raise InputError(
                "the input is neither a JSON object per line nor a CSV table. A table needs a "
                "header with a time column and metrics, such as time,temperature,co2 (at most "
                "1,000 columns), and rows with a date and time below it. Other column names go "
                "under aliases in the site file. For a file that is not UTF-8, pass --encoding. "
                "Record MQTT with `mosquitto_sub -F %j`, and split a JSON array with `jq -c '.[]'`."
            )
        self._csv_reader = CsvReader(header, site, options or CsvOptions())
        return self._csv_reader.read_inputs(chain(self._head_lines[header.line :], self._lines))

    @property
    def unused_columns(self) -> list[str]:
        """The CSV headings, or values of the metric column, that map to no metric."""
        return list(self._csv_reader.unused_columns) if self._csv_reader else []

    def get_progress(self, file_size: int) -> float:
        """Return the completed fraction, from 0 to 1, for a file of `file_size` bytes."""
        read_fraction = min(self._character_count / file_size, 1.0)
        csv_reader = self._csv_reader
        return (
            read_fraction / 2 + csv_reader.replayed_row_count / (2 * csv_reader.row_count or 1)
            if csv_reader
            else read_fraction
        )

    def _read_lines(self) -> Iterator[str]:
        """Yield the lines of the file, each truncated to `MAX_LINE_CHARS` + 1 characters."""
        read_line = partial(self._text.readline, MAX_LINE_CHARS + 1)
        try:
            for line in iter(read_line, ""):
                remainder = line
                while len(remainder) > MAX_LINE_CHARS and not remainder.endswith("\n"):
                    remainder = read_line()
                self._character_count += len(line)
                yield line
        except UnicodeError as error:
            raise InputError(f"the input is not {self._text.encoding}: {error}") from None
