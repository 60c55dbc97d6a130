"""The SQL control store: site configuration, sensor registry and alarm history."""
