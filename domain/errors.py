"""Errors caused by user input."""


class InputError(Exception):
    """A setting, file or argument is invalid. The message names it; no traceback is shown."""
