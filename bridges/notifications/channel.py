"""The interface of everything that sends notifications to one receiver."""

from abc import ABC, abstractmethod

from bridges.common.rate_limiter import RateLimiter
from domain.records.notifications import Notification


class DeliveryError(Exception):
    """A retriable failure. The message omits the URL, which is a secret."""


class Channel(ABC):
    """Only sends. Ordering, retries and receipts are the caller's, who also awaits the limiter."""

    is_event_receiver = False
    """The receiver is a program, which gets one alarm per message and no summary."""

    def __init__(self, per_minute: float) -> None:
        self.rate_limiter = RateLimiter(60 / per_minute)

    def accepts_reason(self, reason: str) -> bool:
        return True

    async def prepare(self) -> None:  # noqa: B027
        """Do slow local work before the first message. Raises `DeliveryError` for a bad URL."""

    @abstractmethod
    async def check_connection(self) -> None:
        """Check what can be checked without sending a message, or raise."""

    @abstractmethod
    async def send_notification(self, notification: Notification) -> str | None:
        """Send `notification`. Return None, or the cause of a permanent rejection.

        Raises `DeliveryError` if it must be retried. Returns or raises within a timeout.
        """

    @abstractmethod
    async def close(self) -> None:
        """Release connections and threads."""
