"""The `factory` agent, which computes the safety score."""
