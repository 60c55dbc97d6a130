"""Programs from conda-forge, through py-rattler, so that no conda has to be installed."""

from __future__ import annotations

import asyncio
import platform
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from app.serve.install.cache import install_once

if TYPE_CHECKING:
    from rattler import RepoDataRecord

_CHANNEL = "conda-forge"


def install_conda_package(
    cache_directory: Path,
    package: str,
    version: str | None = None,
    pinned_archives: Mapping[str, str] | None = None,
) -> Path:
    """Return the prefix of an environment that contains `package` at `version` (a prefix).

    `pinned_archives` maps `NAME-VERSION-BUILD` to SHA-256. On Linux x86-64, exactly these archives
    are installed. Otherwise the channel's index supplies the dependencies and their checksums.
    """
    name = package if version is None else f"{package}-{version}"
    spec = package if version is None else f"{package} {version}.*"
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        pinned_archives = None

    def install(prefix: Path) -> None:
        # The caller's thread may already have a running event loop.
        with (
            TemporaryDirectory(dir=prefix, prefix=".downloads-") as download_directory,
            ThreadPoolExecutor(1) as executor,
        ):
            creation = _create_environment(spec, pinned_archives, prefix, Path(download_directory))
            executor.submit(asyncio.run, creation).result()

    return install_once(cache_directory, name, _CHANNEL, install)


async def _create_environment(
    spec: str, pinned_archives: Mapping[str, str] | None, prefix: Path, download_directory: Path
) -> None:
    import rattler  # slow to import, and needed only on first use

    if pinned_archives:
        records = [_build_record(archive, sha256) for archive, sha256 in pinned_archives.items()]
    else:
        records = await rattler.solve(
            [_CHANNEL],
            [spec],
            gateway=rattler.Gateway(cache_dir=download_directory / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
    await rattler.install(records, prefix, cache_dir=download_directory / "packages")


def _build_record(archive: str, sha256: str) -> RepoDataRecord:
    import rattler

    name, version, build = archive.rsplit("-", 2)
    package = rattler.PackageRecord(
        name, version, rattler.BuildString(build), 0, "linux-64", sha256=bytes.fromhex(sha256)
    )
    channel_url, file_name = rattler.Channel(_CHANNEL).base_url, f"{archive}.conda"
    return rattler.RepoDataRecord(
        package, file_name, f"{channel_url}linux-64/{file_name}", channel_url
    )
