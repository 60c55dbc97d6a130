"""Delivery of notifications: the channels that send them, and the queue of each receiver."""
