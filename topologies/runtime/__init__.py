"""Runs stages and sinks on Faust and Kafka, with one checkpoint for all agents."""
