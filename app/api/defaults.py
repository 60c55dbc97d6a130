"""Defaults that `sitewatch --help` reads without importing the settings models."""

DEFAULT_API_PORT = 6066
