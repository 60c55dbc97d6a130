"""The notification stage: decides who is told about which alarm, and when."""
