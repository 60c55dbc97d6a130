"""The `sitewatch` command and its subcommands."""
