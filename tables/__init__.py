"""Faust tables and the encoding of their state."""
