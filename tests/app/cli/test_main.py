"""Plugin loading in the `sitewatch` entry point and in the backtest subprocess."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from app.replay.subprocess_runner import run_in_subprocess
from domain.errors import InputError

ROOT = Path(__file__).parents[3]


@pytest.fixture
def failing_plugin(tmp_path, monkeypatch):
    """Make subprocesses find a node type plugin that prints and then raises on import."""
    metadata_directory = tmp_path / "failing_plugin-1.0.dist-info"
    metadata_directory.mkdir()
    (metadata_directory / "METADATA").write_text("Name: failing-plugin\nVersion: 1.0\n")
    (metadata_directory / "entry_points.txt").write_text(
        "[sitewatch.node_types]\nFAILING = failing_plugin:FailingNode\n"
    )
    (tmp_path / "failing_plugin.py").write_text("print('importing')\nraise OSError('no driver')\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)


def run_cli(*arguments):
    command = [sys.executable, "-c", "from app.cli.main import main; main()", *arguments]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)


def test_subcommand_reports_failing_plugin(failing_plugin):
    result = run_cli("check", "examples/site.yaml")
    assert result.returncode == 1
    assert "FAILING" in result.stderr and "no driver" in result.stderr
    assert "Traceback" not in result.stderr


def test_top_level_help_imports_no_plugin(failing_plugin):
    result = run_cli("--help")
    assert result.returncode == 0
    assert "replay" in result.stdout and "importing" not in result.stdout


async def test_job_subprocess_reports_failing_plugin_that_prints(failing_plugin):
    with pytest.raises(InputError, match=r"FAILING.*no driver"):
        await run_in_subprocess(os.getpid)


def test_top_level_help_imports_no_large_library():
    script = (
        "import sys; from app.cli.main import main; "
        "main(['--help'], standalone_mode=False); print(*sys.modules)"
    )
    module_names = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "app.cli.commands.tail" in module_names
    assert not module_names & {"aiokafka", "faust", "pydantic", "sqlalchemy"}
