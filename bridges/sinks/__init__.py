"""One sink per destination. `topologies.runtime.sink_runner` batches and retries for them."""
