from contextlib import ExitStack

import pytest
from anyio.from_thread import start_blocking_portal

from tests.faults.installation import Installation
from tests.servers.fixtures import skip_if_unavailable


@pytest.fixture(scope="module")
def enter_context(pytestconfig):
    """Enter a context manager until the module ends. An async one runs in a background thread."""
    with start_blocking_portal() as portal, ExitStack() as stack:

        def enter(context):
            if hasattr(context, "__aenter__"):
                context = portal.wrap_async_context_manager(context)
            with skip_if_unavailable(pytestconfig):
                return stack.enter_context(context)

        yield enter


@pytest.fixture(scope="module")
def create_installation(enter_context, tmp_path_factory, kafka):
    """Create an `Installation` in a new directory. Its workers are killed when the module ends."""

    def create(site, kafka=kafka, **options):
        directory = tmp_path_factory.mktemp("installation")
        return enter_context(Installation(directory, site, kafka, **options))

    return create
