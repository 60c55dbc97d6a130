"""One module per `sitewatch` subcommand, each exposing a click `command`."""
