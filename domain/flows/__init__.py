"""Flow graphs: definition, node types, validation and compilation."""
