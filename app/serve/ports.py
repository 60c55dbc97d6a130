"""Selection and probing of TCP ports."""

import os
import random
import socket

from domain.errors import InputError

LOOPBACK = "127.0.0.1"

# Below the ephemeral port range. An outgoing connection can take an ephemeral port while its
# server is stopped, and the restart then fails.
_PORT_RANGE = range(12_000, 32_000)
_allocated_ports: set[int] = set()
_random = random.SystemRandom()  # two processes may use the same global seed


def find_free_port(preferred_port: int | None = None) -> int:
    """Return an unused loopback port that no earlier call in this process has returned."""
    port = preferred_port or _random.choice(_PORT_RANGE)
    while port in _allocated_ports or _find_bind_error(LOOPBACK, port):
        port = _random.choice(_PORT_RANGE)
    _allocated_ports.add(port)
    return port


def check_port_is_free(host: str, port: int, purpose: str, setting_name: str) -> None:
    """Raise `InputError`, naming `purpose` and `setting_name`, if `port` cannot be bound."""
    if cause := _find_bind_error(host, port):
        raise InputError(
            f"{purpose} cannot listen on {host} port {port}: {cause}; "
            f"stop the program that uses the port, or change {setting_name}"
        )


def is_listening(host: str, port: int) -> bool:
    try:
        socket.create_connection((host, port), timeout=1).close()
    except OSError:
        return False
    return True


def get_connect_host(listen_host: str) -> str:
    """Return the address at which this machine reaches a server that is bound to `listen_host`."""
    return {"": LOOPBACK, "0.0.0.0": LOOPBACK, "::": "::1"}.get(listen_host, listen_host)


def format_url(scheme: str, host: str, port: int) -> str:
    return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"


def _find_bind_error(host: str, port: int) -> str | None:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        return os.strerror(error.errno) if error.errno and error.errno > 0 else str(error)
    return None
