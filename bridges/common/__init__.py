"""Helpers that all bridges share: health monitoring, retries, tasks and TLS."""
