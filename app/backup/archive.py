"""The backup file: a ZIP archive of a manifest and SQLite databases."""

import os
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from tempfile import NamedTemporaryFile

import msgspec

from app.serve.data_directory import check_free_space
from domain.errors import InputError

CONTROL_FILE = "control.db"
HISTORY_FILE = "history.db"

_MANIFEST_FILE = "sitewatch-backup.json"
_FORMAT = 1


class Manifest(msgspec.Struct, rename="camel"):
    created_at: float
    sitewatch_version: str
    format: int = _FORMAT


def write_archive(path: Path, manifest: Manifest, database_files: Iterable[Path]) -> None:
    """Replace `path` atomically. The file has mode 0600, because the store contains passwords."""
    with NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}-", delete=False) as output:
        try:
            with zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                archive.writestr(_MANIFEST_FILE, msgspec.json.encode(manifest))
                for database_file in database_files:
                    archive.write(database_file, database_file.name)
            output.flush()
            os.fsync(output.fileno())
            Path(output.name).replace(path)
        finally:
            Path(output.name).unlink(missing_ok=True)
    sync_path(path.parent)


def is_backup_file(path: Path) -> bool:
    return zipfile.is_zipfile(path) and zipfile.Path(path, _MANIFEST_FILE).exists()


def extract_archive(path: Path, directory: Path) -> Manifest:
    """Extract the databases of the backup at `path` into `directory`, checking their CRCs.

    Raise `InputError` if `path` is not a complete backup in a known format.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            manifest = msgspec.json.decode(archive.read(_MANIFEST_FILE), type=Manifest)
            if manifest.format != _FORMAT:
                raise InputError(
                    f"{path} is from sitewatch {manifest.sitewatch_version}, in the format "
                    f"{manifest.format}, which this release does not know; upgrade sitewatch"
                )
            members = [archive.getinfo(CONTROL_FILE)]
            if HISTORY_FILE in archive.namelist():
                members.append(archive.getinfo(HISTORY_FILE))
            check_free_space(directory, sum(member.file_size for member in members) // 10**6 + 1)
            for member in members:
                Path(archive.extract(member, directory)).chmod(0o600)
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, msgspec.DecodeError) as error:
        raise InputError(f"{path} is not a sitewatch backup, or is damaged: {error}") from None
    return manifest


def sync_path(path: Path) -> None:
    """Flush the file or directory at `path` to disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
