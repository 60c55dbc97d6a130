"""The worker with a clock that can be shifted: `faust -A benchmarks.chaos.worker worker`."""

from app.worker.faust_app import create_app_from_environment
from benchmarks.chaos.clock import install_shifted_clock

install_shifted_clock()
app = create_app_from_environment()
