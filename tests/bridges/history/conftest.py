from tests.bridges.history.stores import harness  # noqa: F401
