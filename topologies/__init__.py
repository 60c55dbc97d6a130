"""Topics, agents and the services that move records between them."""
