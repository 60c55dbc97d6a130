"""Stores and caches that answer API queries."""
