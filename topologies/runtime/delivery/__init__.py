"""The jobs around the notification stage: its input, its ticks, and delivery of its output."""
