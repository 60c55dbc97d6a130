"""The wheel runs the demo and a worker without the source checkout."""

import subprocess
import sys
import sysconfig
import zipfile

import pytest
from hatchling.builders.wheel import WheelBuilder

from tests.app.worker.process import ROOT, send_request
from tests.servers import find_free_port
from tests.servers.process import ChildProcess, ProcessCommand
from tests.support.polling import wait_until


@pytest.fixture(scope="module")
def wheel_python(tmp_path_factory):
    """Return a Python that sees the wheel and the dependencies, but no editable install."""
    directory = tmp_path_factory.mktemp("wheel")
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(directory), versions=["standard"])
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", directory], check=True)
    (site_packages,) = directory.glob("lib/*/site-packages")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site_packages)
    (site_packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return directory / "bin" / "python"


@pytest.fixture
def start_process(wheel_python, tmp_path):
    children, log_path = [], tmp_path / "log"

    def start(*arguments, **env):
        command = ProcessCommand([wheel_python, *arguments], {"PYTHONPATH": "", **env})
        children.append(ChildProcess(command, tmp_path, log_path, as_nobody=False))
        return log_path.read_text

    yield start
    for child in children:
        child.kill()


def test_the_demo_alerts_and_serves_the_console(start_process):
    port = find_free_port()
    read_log = start_process(
        "-c", "from app.cli.main import main; main()", "demo", "--port", str(port)
    )
    wait_until(lambda: "ALERT " in read_log(), describe=read_log)
    assert send_request(f"http://127.0.0.1:{port}/console/main.js")[0] == 200


def test_worker_becomes_ready(start_process, kafka):
    port = str(find_free_port())
    read_log = start_process(
        *("-m", "faust", "-A", "app", "worker", "--web-port", port),
        SITEWATCH_KAFKA_URL=kafka.url,
        SITEWATCH_KAFKA_PREFIX=f"wheel{port}",
    )
    assert wait_until(
        lambda: send_request(f"http://127.0.0.1:{port}/health/ready")[0] == 200, describe=read_log
    )
