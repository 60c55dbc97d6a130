"""The Faust worker: its roles, agents and sinks."""
