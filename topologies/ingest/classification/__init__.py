"""Classification: maps the keys and values of a decoded payload to metrics and numbers."""
