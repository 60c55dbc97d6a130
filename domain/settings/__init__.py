"""Settings of the processing stages."""
