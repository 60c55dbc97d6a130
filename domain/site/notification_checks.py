"""Validation of receivers, routes and mutes against the rest of the site."""

from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from zoneinfo import ZoneInfo

from domain.site.fields import VARIABLE_REFERENCE
from domain.site.issues import KeyPath, SiteIssue
from domain.site.notifications import MatchSpec, NotificationsSpec
from domain.site.spec import SiteSpec


def find_notification_errors(spec: SiteSpec) -> Iterator[SiteIssue]:
    """Yield each reference to an unknown receiver, and each mute that ends before it starts."""
    receivers = spec.notifications.receivers
    for path, name in iter_receiver_references(spec.notifications):
        if name not in receivers:
            suggestions = get_close_matches(name, receivers, n=1)
            hint = f"; did you mean {suggestions[0]}?" if suggestions else ""
            yield path, f"there is no receiver {name}{hint}"
    for index, mute in enumerate(spec.mutes):
        start, end = mute.get_interval(ZoneInfo(spec.timezone))
        if start >= end:
            yield ("mutes", index, "until"), "must be later than from"


def iter_receiver_references(spec: NotificationsSpec) -> Iterator[tuple[KeyPath, str]]:
    """Yield the path and the value of each receiver name in the routes of `spec`."""
    for route_index, route in enumerate(spec.routes):
        path = ("notifications", "routes", route_index)
        for index, name in enumerate(route.receivers):
            yield (*path, "receivers", index), name
        for step_index, step in enumerate(route.escalate):
            for index, name in enumerate(step.receivers):
                yield (*path, "escalate", step_index, "receivers", index), name


def find_notification_warnings(spec: SiteSpec, environ: Mapping[str, str]) -> Iterator[SiteIssue]:
    """Yield literal secrets, variables missing in `environ`, and routes that never apply."""
    for name, receiver in spec.notifications.receivers.items():
        path = ("notifications", "receivers", name)
        for key, value in (("url", receiver.url), ("secret", receiver.secret)):
            variables = VARIABLE_REFERENCE.findall(value or "")
            if value and not variables:
                yield (*path, key), "write a secret as ${NAME}, not in the file"
            for variable in variables:
                if variable not in environ:
                    yield (*path, key), f"{variable} is not set here; a worker needs it"
    routes = spec.notifications.routes
    for index, route in enumerate(routes[:-1]):
        if route.match == MatchSpec() and not route.continue_matching:
            message = "this route never applies: the one before it matches every alarm"
            yield ("notifications", "routes", index + 1), message
