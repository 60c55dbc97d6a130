"""`sitewatch serve`: the worker on a local Kafka, which it installs and supervises."""
