"""An example plugin: the node type SPREAD, and a sink that appends alarms to a file."""
