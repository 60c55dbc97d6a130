"""Parsing of an MQTT message into an uplink."""
