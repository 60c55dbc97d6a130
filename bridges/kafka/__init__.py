"""Kafka access without Faust: topic creation, publishing, group consumers and leases."""
