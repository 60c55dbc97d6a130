import pytest

from tests.topologies.factory.support import FactoryHarness


@pytest.fixture
def harness():
    return FactoryHarness()
