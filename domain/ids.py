"""Deterministic ids, so that reprocessing an input produces the same id."""

from hashlib import sha1
from uuid import UUID

_NAMESPACE = UUID("8d6f4f0e-5b1c-4c57-9a55-73697465776b").bytes


def derive_id(*parts: str | int | float | None) -> str:
    """Return a UUID that depends on `parts` alone. Never pass offsets or the worker's clock."""
    # This equals `str(uuid5(...))`, which takes three times as long.
    digits = sha1(_NAMESPACE + repr(parts).encode(), usedforsecurity=False).hexdigest()
    variant = "89ab"[int(digits[16], 16) % 4]
    return f"{digits[:8]}-{digits[8:12]}-5{digits[13:16]}-{variant}{digits[17:20]}-{digits[20:32]}"
