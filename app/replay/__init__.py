"""Runs recorded data through the same stages as the worker, without any server."""
