"""Explains what each key of a payload becomes, for `sitewatch inspect` and the API."""
