"""`sitewatch test`: replays input series and compares the results with expectations."""
