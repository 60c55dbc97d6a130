"""Charts, reports and CSV exports, computed from either history store."""
