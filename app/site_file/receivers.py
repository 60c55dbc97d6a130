"""Validation of receiver URLs against the services that Apprise supports."""

from collections.abc import Iterator

from bridges.notifications.apprise_channel import create_service
from domain.site.fields import VARIABLE_REFERENCE
from domain.site.issues import SiteIssue
from domain.site.receiver_urls import is_webhook_url
from domain.site.spec import SiteSpec


def find_receiver_url_errors(spec: SiteSpec) -> Iterator[SiteIssue]:
    """Yield an error for each URL that is written out in `spec` and that no service accepts."""
    for name, receiver in spec.notifications.receivers.items():
        if not VARIABLE_REFERENCE.search(receiver.url) and not is_webhook_url(receiver.url):
            try:
                create_service(receiver.url)
            except ValueError as error:
                yield ("notifications", "receivers", name, "url"), str(error)
