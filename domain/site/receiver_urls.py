"""Classification and validation of receiver URLs. Errors omit the URL, which is a secret."""

import re
from collections.abc import Mapping
from urllib.parse import unquote_plus, urlsplit

from domain.errors import InputError
from domain.site.fields import VARIABLE_REFERENCE

_SCHEME = re.compile(r"([a-z][a-z0-9+.-]*)://\S", re.IGNORECASE)
_LOCAL_SCHEMES = re.compile(r"dbus|glib|gio|gnome|kde|qt|macosx|windows|syslog|blink1|file|exec")
_LOCAL_FILE_OPTION = re.compile(
    r"[?&;]\s*(template|attach|subfile|pgp(?:key|pub|prv)|\w*(?:key|cert|ca)_?file|tls_?ca\w*)\s*=",
    re.IGNORECASE,
)
_CHAT_SERVICE_HOST = re.compile(
    r"(.+\.)?(slack\.com|discord(app)?\.com|office\.com|logic\.azure\.com|powerplatform\.com"
    r"|chat\.googleapis\.com|ntfy\.sh)"
)


def validate_receiver_url(text: str) -> str:
    """Return `text` stripped. Raises `ValueError` if it is no URL or acts on the local machine."""
    match = _SCHEME.match(text := text.strip())
    if not match or not text.isprintable():
        raise ValueError("must be a URL such as mailtos://..., slack://... or https://...")
    scheme = match[1].lower()
    if _LOCAL_SCHEMES.fullmatch(scheme):
        raise ValueError(f"must not use {scheme}://, which acts on the worker's own machine")
    if scheme in ("http", "https"):
        validate_http_url(text)
    if not is_webhook_url(text):
        _reject_local_file_options(text)
    return text


def _reject_local_file_options(text: str) -> None:
    """Raise `ValueError` if the URL `text` has an option that names a file to read."""
    if match := _LOCAL_FILE_OPTION.search(unquote_plus(text)):
        raise ValueError(f"must not have the option {match[1].lower()}, which reads a local file")


def validate_http_url(text: str) -> str:
    """Return `text` stripped. Raises `ValueError` unless it is an HTTP or HTTPS URL."""
    try:
        url = urlsplit(text := text.strip())
        is_valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or " " in text or not text.isprintable():
        raise ValueError("must be http://host/path or https://host/path")
    return text


def is_webhook_url(text: str) -> bool:
    """Return True if the valid URL `text` is HTTP and not the webhook of a known chat service."""
    return text.lower().startswith(("http://", "https://")) and not _CHAT_SERVICE_HOST.fullmatch(
        urlsplit(text).hostname or ""
    )


def resolve_variables(text: str, environ: Mapping[str, str]) -> str:
    """Return `text` with each `${NAME}` replaced. Raises `InputError` if a variable is not set."""
    for name in VARIABLE_REFERENCE.findall(text):
        if not environ.get(name):
            raise InputError(f"the environment variable {name} is not set")
    return VARIABLE_REFERENCE.sub(lambda match: environ[match[1]], text)
