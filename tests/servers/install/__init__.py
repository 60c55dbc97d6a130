"""Fetch server programs on first use, without root, into a cache shared by every checkout."""
