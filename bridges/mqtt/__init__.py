"""MQTT subscriber that forwards a broker's messages to Kafka."""
