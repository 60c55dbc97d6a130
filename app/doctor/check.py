"""A diagnostic check of one server, and the settings to report when it fails."""

import asyncio
import os
import re
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import NamedTuple

from app.terminal import escape_unprintable
from bridges.common.monitor import describe_error

_CERTIFICATE_ERROR_PATTERN = re.compile(r"certificate|TLS files", re.IGNORECASE)
_AUTH_ERROR_PATTERN = re.compile(
    r"HTTP 40[13]|auth|password|login|access.?(refused|denied)|permission|signature|credential",
    re.IGNORECASE,
)


class CheckResult(NamedTuple):
    name: str
    ok: bool
    message: str


class DiagnosticCheck(NamedTuple):
    name: str
    probe: Callable[[], Awaitable[str]]
    """Returns a success message, or raises."""
    address_settings: str
    """The setting names to report, unless the error concerns credentials or TLS."""
    credential_settings: str | None = None
    tls_settings: str | None = None

    async def run(self, timeout_seconds: float) -> CheckResult:
        """Run `probe` for at most `timeout_seconds`. An exception becomes a failed result."""
        try:
            async with asyncio.timeout(timeout_seconds):
                return CheckResult(self.name, True, escape_unprintable(await self.probe()))
        except TimeoutError:
            error_message = f"no response within {timeout_seconds:g} s"
        except Exception as error:
            error_message = describe_error(error).removeprefix("InputError: ").rstrip(".?")
        advice = (
            ""
            if "SITEWATCH_" in error_message
            else f" Check {self._select_settings(error_message)}."
        )
        return CheckResult(self.name, False, escape_unprintable(f"{error_message}.{advice}"))

    def _select_settings(self, error_message: str) -> str:
        if _CERTIFICATE_ERROR_PATTERN.search(error_message):
            return self.tls_settings or self.address_settings
        return (
            _AUTH_ERROR_PATTERN.search(error_message) and self.credential_settings
        ) or self.address_settings


def require_writable(directory: Path) -> None:
    """Raise `OSError` unless files can be created in `directory`, which need not exist yet."""
    existing_path = next(
        path for path in (directory, *directory.absolute().parents) if path.exists()
    )
    if not (existing_path.is_dir() and os.access(existing_path, os.W_OK | os.X_OK)):
        raise OSError(f"{existing_path} is not a writable directory")
