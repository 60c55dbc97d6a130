"""Faults on real servers, then a reconciliation of every sink."""

from benchmarks.chaos.run import command

__all__ = ["command"]
