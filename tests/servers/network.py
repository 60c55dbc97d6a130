"""Allocate and probe loopback ports."""

import http.client

from app.serve.ports import LOOPBACK, find_free_port, is_listening

__all__ = ["LOOPBACK", "find_free_port", "get_http_status", "is_listening"]


def get_http_status(host: str, port: int, path: str) -> int | None:
    """Return the status code of a GET request for `path`, or None if the request fails."""
    connection = http.client.HTTPConnection(host, port, timeout=2)
    try:
        connection.request("GET", path)
        return connection.getresponse().status
    except (OSError, http.client.HTTPException):
        return None
    finally:
        connection.close()
