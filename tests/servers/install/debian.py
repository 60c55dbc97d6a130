"""Programs from the machine's apt sources, unpacked instead of installed, so without root."""

import shutil
from pathlib import Path

from tests.servers.install.cache import ServerUnavailableError, install_once, run_installer


def install_debian_package(package: str) -> Path:
    """Return the root of `package`'s files. Its dependencies are not fetched."""

    def install(directory: Path) -> None:
        if shutil.which("apt-get") is None:
            raise ServerUnavailableError("this is not a Debian or Ubuntu machine")
        # The system's package lists may be empty or old, and only root can refresh them.
        state_directory = directory / "apt"
        (state_directory / "lists" / "partial").mkdir(parents=True)
        apt_get = [
            "apt-get",
            f"-oDir::State::Lists={state_directory / 'lists'}",
            f"-oDir::Cache={state_directory}",
        ]
        run_installer([*apt_get, "update"], directory)
        run_installer([*apt_get, "download", package], state_directory)
        (archive,) = state_directory.glob("*.deb")
        run_installer(["dpkg", "--extract", archive, directory], directory)
        shutil.rmtree(state_directory)

    return install_once(package, "the system's apt sources", install)
