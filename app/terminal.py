"""Escapes user-supplied text to prevent terminal escape sequence injection."""

import json


def escape_unprintable(text: str) -> str:
    """Return `text` with control characters, including line breaks, as JSON escape sequences.

    Valid JSON therefore remains valid.
    """
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else json.dumps(char)[1:-1] for char in text)
