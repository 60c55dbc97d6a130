from tests.bridges.control_store.databases import store, store_url  # noqa: F401
