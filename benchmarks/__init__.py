"""Performance benchmarks and long fault runs. `python -m benchmarks --help` lists them."""
