#!/bin/sh
# Runs a command with the generated secrets in its environment.
set -eu
read_secret() { cat "${SECRETS:-/secrets}/$1"; }

set -a
MQTT_PASSWORD=$(read_secret mqtt)
SITEWATCH_API_TOKEN=$(read_secret api)
SITEWATCH_INFLUXDB_TOKEN=$(read_secret influxdb-token)
SITEWATCH_ELASTICSEARCH_PASSWORD=$(read_secret elasticsearch)
SITEWATCH_REDIS_URL=redis://:$(read_secret redis)@redis:6379/0
SITEWATCH_RABBITMQ_URL=amqp://sitewatch:$(read_secret rabbitmq)@rabbitmq:5672/
exec "$@"
