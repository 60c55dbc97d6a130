"""Test servers that Maven Central has as an archive."""

import shutil
from pathlib import Path

from app.serve.install.programs import install_maven
from tests.servers.install.cache import get_cache_directory, install_once


def install_maven_archive(name: str, artifact: str) -> Path:
    """Return the directory into which `artifact` (`group:artifact:version:zip`) is unpacked."""

    def install(directory: Path) -> None:
        options = [f"-Dartifact={artifact}", f"-DoutputDirectory={directory}"]
        maven = install_maven(get_cache_directory())
        maven.run_dependency_goal("copy", options, directory, [f"{name}.zip"])
        (archive,) = directory.glob("*.zip")
        shutil.unpack_archive(archive, directory)
        archive.unlink()

    return install_once(name, "Maven Central", install)
