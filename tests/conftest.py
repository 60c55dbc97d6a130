"""Fixtures for the whole suite."""

import os
from pathlib import Path

import pytest

pytest_plugins = ["tests.servers.fixtures"]


@pytest.fixture(scope="session")
def office_recording() -> Path:
    """Return the path of a week of real office measurements, stored outside the repository."""
    directory = os.environ.get("SITEWATCH_TEST_DATA")
    if not directory:
        pytest.skip("SITEWATCH_TEST_DATA is not set; docs/testing.md says where to get the data")
    path = Path(directory).resolve() / "datatraining.txt"
    if not path.is_file():
        pytest.fail(f"SITEWATCH_TEST_DATA is set, but {path} does not exist", pytrace=False)
    return path
