"""Runs `sitewatch demo` as a subprocess."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.servers import find_free_port

SITEWATCH_COMMAND = Path(sys.executable).with_name("sitewatch")


@contextmanager
def run_demo_process(directory, *arguments):
    """Run the demo with `arguments`; yield the process, an output reader and the API's URL.

    On exit, assert that it printed no traceback and left no file in its working directory,
    which is created in `directory`.
    """
    output_path, port = directory / "output", find_free_port()
    working_directory = directory / "home"
    working_directory.mkdir()
    environment = {
        "TMPDIR": str(working_directory),
        "PYTHONUTF8": "1",
        "SITEWATCH_KAFKA_PARTITIONS": "ignored",
    }
    with (
        output_path.open("w") as output_file,
        subprocess.Popen(
            [SITEWATCH_COMMAND, "demo", "--port", str(port), *arguments],
            stdout=output_file,
            stderr=subprocess.STDOUT,
            cwd=working_directory,
            env=environment,
        ) as process,
    ):
        try:
            yield process, output_path.read_text, f"http://127.0.0.1:{port}"
        finally:
            process.kill()
    assert "Traceback" not in output_path.read_text()
    assert list(working_directory.iterdir()) == []
