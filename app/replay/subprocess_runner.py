"""Runs a job in a subprocess: a thread would slow the pipeline and could not be cancelled.

`multiprocessing` and libraries built on it re-import the parent's main module, and Faust's main
module starts a worker.
"""

import asyncio
import pickle
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from subprocess import PIPE
from typing import TypeVar, cast

from app.plugins import load_node_type_plugins
from domain.errors import InputError

T = TypeVar("T")


async def run_in_subprocess(job: Callable[[], T]) -> T:
    """Run the picklable `job` in a subprocess and return its result. Cancellation kills it.

    Re-raise an `InputError` from `job`; raise `ChildProcessError` for any other failure.
    """
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-P", "-m", __name__, stdin=PIPE, stdout=PIPE
    )
    try:
        output, _ = await process.communicate(pickle.dumps(job))
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    if process.returncode:
        raise ChildProcessError(f"job subprocess exited with status {process.returncode}")
    result = pickle.loads(output)
    if isinstance(result, InputError):
        raise result
    return cast(T, result)


def _run_job() -> None:
    try:
        # Standard output carries the pickled result, so a plugin must not print to it.
        with redirect_stdout(sys.stderr):
            load_node_type_plugins()
            result = pickle.load(sys.stdin.buffer)()
    except InputError as error:
        result = error
    pickle.dump(result, sys.stdout.buffer)


if __name__ == "__main__":
    _run_job()
