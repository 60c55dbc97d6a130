"""Backup and restore of the control store and the SQL history."""
