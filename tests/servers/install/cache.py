"""The product's installer, bound to the cache directory that the tests share."""

import os
from collections.abc import Callable
from pathlib import Path

from app.serve.install import cache

ServerUnavailableError = cache.InstallError
run_installer = cache.run_installer


def is_root() -> bool:
    return os.geteuid() == 0


def get_cache_directory() -> Path:
    if configured_path := os.environ.get("SITEWATCH_TEST_CACHE"):
        return Path(configured_path).resolve()
    if is_root():
        # Servers that refuse root run as nobody, who cannot read root's home.
        return Path("/var/cache/sitewatch-tests")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sitewatch-tests"


def install_once(name: str, source: str, install: Callable[[Path], None]) -> Path:
    return cache.install_once(get_cache_directory(), name, source, install)
