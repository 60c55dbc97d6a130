"""The site configuration: its specification, checks and compiled snapshot."""
