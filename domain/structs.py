"""Tuning of msgspec structs."""

from typing import Any, TypeVar

from msgspec import Struct

StructT = TypeVar("StructT", bound=Struct)


def use_direct_assignment(struct_type: type[StructT]) -> type[StructT]:
    """Make assignments to the fields of `struct_type` four times as fast. Use as a decorator.

    msgspec intercepts each assignment to start garbage collector tracking, which keeps the
    interpreter from specializing it to a slot write. A struct with `gc=False` is never tracked.
    """
    config = struct_type.__struct_config__
    if config.gc or config.frozen:
        raise TypeError(f"{struct_type.__name__} must have gc=False and frozen=False")
    patched_type: Any = struct_type
    patched_type.__setattr__, patched_type.__delattr__ = object.__setattr__, object.__delattr__
    return struct_type
