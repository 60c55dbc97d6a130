"""`sitewatch demo`: the production worker with in-process Kafka and MQTT brokers."""
