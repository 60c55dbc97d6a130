"""Synthetic traffic in real message formats, for the demo, the benchmarks and the tests."""
