"""The recipients from environment variables, which only workers with the `sinks` role know."""

from domain.records.notifications import RecipientAnnouncement, RecipientRegistration
from tables.notifications import NotificationTableValue, RegisteredRecipient
from tables.state import State

_EXPIRY_SECONDS = 86_400
"""A recipient is removed if announcements have omitted it for this long."""


class RecipientRegistry:
    """The `RegisteredRecipient` values of `state`."""

    def __init__(self, state: State[NotificationTableValue]) -> None:
        self._state = state
        self._recipients = {
            key: value for key, value in state.items() if isinstance(value, RegisteredRecipient)
        }

    def get_registrations(self) -> dict[str, RecipientRegistration]:
        """Return the registrations by recipient name."""
        registrations = (self._recipients[key].registration for key in sorted(self._recipients))
        return {registration.name: registration for registration in registrations}

    def apply_announcement(self, announcement: RecipientAnnouncement) -> bool:
        """Store `announcement`. Return True if a registration was added, changed or removed."""
        previous_registrations = self.get_registrations()
        for registration in announcement.recipients:
            key = f"recipient/{registration.name}"
            self._recipients[key] = RegisteredRecipient(registration, announcement.at)
            self._state.put(key, self._recipients[key])
        for key, recipient in list(self._recipients.items()):
            if recipient.announced_at < announcement.at - _EXPIRY_SECONDS:
                del self._recipients[key]
                self._state.delete(key)
        return self.get_registrations() != previous_registrations
