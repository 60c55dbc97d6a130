"""The `ingest` agent: parsing, classification, deduplication, validation and routing."""
