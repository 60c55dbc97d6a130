"""Test servers from conda-forge."""

from pathlib import Path

from app.serve.install import conda, programs
from tests.servers.install.cache import get_cache_directory


def install_conda_package(package: str, major_version: int | None = None) -> Path:
    """Return the prefix of an environment that contains `package` at `major_version`.

    Each package has its own environment, so a package that is unavailable on a platform affects
    only its own tests.
    """
    version = None if major_version is None else str(major_version)
    return conda.install_conda_package(get_cache_directory(), package, version)


def install_jdk() -> Path:
    return programs.install_java(get_cache_directory())
