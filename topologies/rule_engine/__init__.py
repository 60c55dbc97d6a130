"""The rule engine: the `rules` agent, which evaluates flows per room."""
