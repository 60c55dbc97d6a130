"""The types of an error or warning about a site file."""

KeyPath = tuple[str | int, ...]
"""The keys and indexes that locate a value in the site file."""
SiteIssue = tuple[KeyPath, str]
