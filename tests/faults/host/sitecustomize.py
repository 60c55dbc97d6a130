"""Changes the host as a worker sees it. Python imports this at start if it is on PYTHONPATH."""

import os
import ssl
import time

if clock_path := os.environ.get("TEST_CLOCK_FILE"):
    time.time = lambda: os.stat(clock_path).st_mtime  # noqa: PTH116

if os.environ.get("TEST_STRICT_TLS"):  # the default from Python 3.13
    _create_default_context = ssl.create_default_context

    def _create_strict_context(*arguments, **options):
        context = _create_default_context(*arguments, **options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    ssl.create_default_context = _create_strict_context
