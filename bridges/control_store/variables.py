"""Variables for resolving `${NAME}` references in broker settings."""

import os

from dotenv import dotenv_values

ENV_FILE = ".env"
ENV_ENCODING = "utf-8-sig"


def read_environment() -> dict[str, str]:
    """Return `os.environ`, with unset or empty variables read from `ENV_FILE`, as for settings."""
    file_variables = dotenv_values(ENV_FILE, encoding=ENV_ENCODING).items()
    return {
        **os.environ,
        **{
            name: value
            for name, value in file_variables
            if value is not None and not os.environ.get(name)
        },
    }
