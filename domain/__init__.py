"""Records, configuration and settings that bridges and topologies share. No I/O and no clock."""
