"""Sets up the checkout's virtual environment for `scripts/serve`, `demo` and `test`.

Standard library only, and runnable by a Python too old for sitewatch, so that it can look for a
newer one.
"""

from __future__ import annotations

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NoReturn

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / (os.environ.get("SITEWATCH_VENV") or ".venv")
PYTHON = VENV / "bin" / "python"
CONSTRAINTS = ROOT / "constraints.txt"
STAMP_FILE = VENV / "sitewatch-installed"
MIN_PYTHON_VERSION = (3, 11)
PIP_INSTALL = ("install", "--quiet", "--no-user", "--disable-pip-version-check")


def exec_program(program: str, *arguments: str, dev: bool = False) -> NoReturn:
    """Update the virtual environment, then exec its script `program` with `arguments`.

    If `dev` is true, the `dev` extra is installed too.
    """
    try:
        # The lock prevents concurrent installations.
        with Path(__file__).open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            _update_venv(dev)
    except subprocess.CalledProcessError:
        sys.exit(f"Could not set up {VENV}; the reason is above. Run this again to retry.")
    except KeyboardInterrupt:
        sys.exit(130)
    os.environ["PATH"] = f"{PYTHON.parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
    os.execv(PYTHON, [str(PYTHON), str(PYTHON.with_name(program)), *arguments])


def _update_venv(dev: bool) -> None:
    if not PYTHON.exists():
        _create_venv()
    fingerprint = _compute_fingerprint()
    installed_stamp = STAMP_FILE.read_text() if STAMP_FILE.exists() else ""
    if installed_stamp == f"{fingerprint} dev" or (installed_stamp == fingerprint and not dev):
        return
    print(f"Installing sitewatch into {VENV}. This takes a minute or two, once.", file=sys.stderr)
    if not _try_command(PYTHON, "-m", "pip", "--version"):
        _install_pip()
    # Paths are relative because pip would misread brackets or spaces in the checkout's own.
    package = ".[dev]" if dev else "."
    _run_python("-m", "pip", *PIP_INSTALL, "--constraint", CONSTRAINTS.name, "--editable", package)
    STAMP_FILE.write_text(f"{fingerprint} dev" if dev else fingerprint)


def _compute_fingerprint() -> str:
    # ROOT is included because an editable installation keeps the old path after a move.
    inputs = [os.fsencode(ROOT), (ROOT / "pyproject.toml").read_bytes(), CONSTRAINTS.read_bytes()]
    return hashlib.sha256(b"\0".join(inputs)).hexdigest()


def _create_venv() -> None:
    # A stamp file without an interpreter means that this environment's Python was uninstalled.
    clear_option = ["--clear"] if STAMP_FILE.exists() else []
    subprocess.run(
        [_find_supported_python(), "-m", "venv", "--without-pip", *clear_option, VENV], check=True
    )


def _find_supported_python() -> str:
    version_check = f"import sys; sys.exit(sys.version_info < {MIN_PYTHON_VERSION})"
    for name in (
        sys.executable,
        *(f"python3.{minor}" for minor in range(MIN_PYTHON_VERSION[1], 20)),
    ):
        if shutil.which(name) and _try_command(name, "-c", version_check):
            return name
    sys.exit(f"sitewatch needs Python 3.11 or newer, and this is {sys.version.split()[0]}.")


def _install_pip() -> None:
    if not _try_command(PYTHON, "-m", "ensurepip") and not _install_pip_from_apt():
        sys.exit(
            "This Python cannot put pip into a virtual environment. Install its venv package "
            "(on Debian and Ubuntu: sudo apt install python3-venv) and run this again."
        )


def _install_pip_from_apt() -> bool:
    """Debian and Ubuntu leave ensurepip out of python3. Fetch their pip without being root."""
    if not shutil.which("apt-get"):
        return False
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        (directory / "lists" / "partial").mkdir(parents=True)
        apt_get = [
            "apt-get",
            f"-oDir::State::Lists={directory / 'lists'}",
            f"-oDir::Cache={directory}",
        ]
        _try_command(*apt_get, "update")  # fails if any source is broken; others may still work
        if not _try_command(*apt_get, "download", "python3-pip-whl", cwd=directory):
            return False
        subprocess.run(["dpkg", "--extract", next(directory.glob("*.deb")), directory], check=True)
        wheel = next(directory.rglob("pip-*.whl"))
        _run_python(wheel / "pip", *PIP_INSTALL, "--no-index", wheel)
    return True


def _run_python(*arguments: str | Path) -> None:
    subprocess.run([PYTHON, *arguments], cwd=ROOT, stdout=sys.stderr, check=True)


def _try_command(*command: str | Path, cwd: Path | None = None) -> bool:
    return subprocess.run(command, cwd=cwd, capture_output=True, check=False).returncode == 0
