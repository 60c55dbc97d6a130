"""Clients of the Core service: sensor context and room access."""
