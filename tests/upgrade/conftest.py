import subprocess
from pathlib import Path

import pytest

RELEASE_COMMIT = "c8cd38d"


@pytest.fixture(scope="session")
def release_directory(tmp_path_factory):
    """Return a directory with the source of the last release, extracted from the Git history."""
    archive = subprocess.run(
        ["git", "archive", RELEASE_COMMIT],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        check=False,
    )
    if archive.returncode:
        pytest.skip(f"the Git history of this checkout does not contain {RELEASE_COMMIT}")
    directory = tmp_path_factory.mktemp("release")
    subprocess.run(["tar", "-x", "-C", directory], input=archive.stdout, check=True)
    return directory
