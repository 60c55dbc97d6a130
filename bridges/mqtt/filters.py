"""The MQTT topic filters of a subscription."""

from collections.abc import Sequence

from domain.site.spec import DEFAULT_TOPICS


def select_required_filters(filters: Sequence[str], rejected_filters: list[str]) -> list[str]:
    """Return those of `rejected_filters` whose rejection is an error, given all `filters`.

    The default filters are alternatives for different network servers, so one grant is enough.
    The filters of inputs, which are added to them, are all required.
    """
    if set(filters) >= set(DEFAULT_TOPICS) and len(rejected_filters) < len(filters):
        return [it for it in rejected_filters if it not in DEFAULT_TOPICS]
    return rejected_filters
