"""Parsing and classification of the host names and IP addresses in a request."""

from ipaddress import IPv4Address, IPv6Address, ip_address
from urllib.parse import urlsplit

from starlette.types import Scope


def get_client_address(scope: Scope) -> str | None:
    """Return the peer address of the connection. `X-Forwarded-For` is ignored."""
    return scope["client"][0] if scope.get("client") else None


def parse_hostname(url: str | None) -> str:
    try:
        return urlsplit(url or "").hostname or ""
    except ValueError:
        return ""


def parse_ip_address(text: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(text)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def is_loopback(host: str) -> bool:
    address = parse_ip_address(host)
    return address.is_loopback if address else host.lower() == "localhost"
