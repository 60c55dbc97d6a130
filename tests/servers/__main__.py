"""Run test servers until Ctrl-C, so that test runs can share them and skip their start-up."""

import argparse
import contextlib
import os
import signal
import sys
from pathlib import Path

from tests.servers import SERVERS, ServerUnavailableError
from tests.servers.install.cache import get_cache_directory
from tests.servers.shared import ADDRESS_FILE_VARIABLE, register_server


def run_servers(names: list[str], address_file: Path) -> None:
    """Start the servers in `names`, list them in `address_file` and block until interrupted."""
    address_file.parent.mkdir(parents=True, exist_ok=True)
    any_started = False
    with contextlib.ExitStack() as stack:
        for name in names:
            try:
                server = stack.enter_context(SERVERS[name]())
            except ServerUnavailableError as error:
                print(f"{name:<14} skipped: {error}", file=sys.stderr)
                continue
            stack.enter_context(register_server(server, address_file))
            print(f"{name:<14} {server.url}", flush=True)
            any_started = True
        if not any_started:
            sys.exit("No server could be started.")
        print(f"\nexport {ADDRESS_FILE_VARIABLE}={address_file}\nCtrl-C stops them.", flush=True)
        signal.pause()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tests.servers", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"default: all of {', '.join(SERVERS)}")
    parser.add_argument(
        "--file",
        type=Path,
        default=os.environ.get(ADDRESS_FILE_VARIABLE) or get_cache_directory() / "servers.json",
        help="the JSON file to write their addresses to (default: %(default)s)",
    )
    arguments = parser.parse_args()
    if unknown_names := sorted(set(arguments.names) - set(SERVERS)):
        parser.error(f"unknown server {', '.join(unknown_names)}; choose from {', '.join(SERVERS)}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        run_servers(arguments.names or list(SERVERS), arguments.file.resolve())


if __name__ == "__main__":
    main()
