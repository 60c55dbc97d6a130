"""Clients of external systems, one package per system."""
