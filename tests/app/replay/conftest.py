import pytest

from tests.app.replay.support import ReplayRunner


@pytest.fixture
def replay(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SITEWATCH_SITE", raising=False)
    return ReplayRunner(tmp_path)
