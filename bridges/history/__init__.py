"""Stored readings: one query interface, implemented on InfluxDB and on SQL."""
