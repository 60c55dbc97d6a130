"""Installation of server programs on first use, without root."""
