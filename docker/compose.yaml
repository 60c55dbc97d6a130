# sitewatch with every server it uses. See docs/docker.md.
#
# The `secrets` service fills a volume with random passwords before anything else starts. Most
# images take a password only from a variable, so their start is wrapped in a line of shell.
name: sitewatch

x-server: &server
  restart: unless-stopped
  depends_on:
    secrets: {condition: service_completed_successfully}
  logging:
    driver: local # rotates, unlike the default

x-patient: &patient
  interval: 10s
  timeout: 10s
  start_period: 3m

services:
  secrets:
    image: alpine:3
    entrypoint: [sh, /secrets.sh, /secrets]
    network_mode: none
    volumes:
      - ./secrets.sh:/secrets.sh:ro
      - secrets:/secrets

  worker:
    <<: *server
    build:
      context: ..
      dockerfile: docker/Dockerfile
    entrypoint: [sh, /worker.sh]
    command: [faust, -A, app, worker]
    init: true
    stop_grace_period: 1m
    # A store that is slow to start delays only its own sink.
    depends_on:
      secrets: {condition: service_completed_successfully}
      kafka: {condition: service_healthy}
      mosquitto: {condition: service_started}
    env_file:
      - {path: .env, required: false}
    environment:
      SITEWATCH_SITE: /site.yaml
      SITEWATCH_KAFKA_URL: kafka:19092
      SITEWATCH_INFLUXDB_URL: http://influxdb:8086
      SITEWATCH_INFLUXDB_ORG: sitewatch
      SITEWATCH_INFLUXDB_BUCKET: sitewatch
      SITEWATCH_ELASTICSEARCH_URL: http://elasticsearch:9200
      SITEWATCH_ELASTICSEARCH_USERNAME: elastic
      SITEWATCH_API_HOST: 0.0.0.0
    ports: ["127.0.0.1:${WORKER_PORT:-6066}:6066"]
    volumes:
      - ./worker.sh:/worker.sh:ro
      - ./site.yaml:/site.yaml:ro
      - secrets:/secrets:ro
      - worker:/data

  kafka:
    <<: *server
    image: apache/kafka:4.4.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,INTERNAL://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:${KAFKA_PORT:-9092},INTERNAL://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_HEAP_OPTS: -Xms512m -Xmx512m
    healthcheck:
      <<: *patient
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/19092"]
    ports: ["127.0.0.1:${KAFKA_PORT:-9092}:9092"]
    volumes:
      - kafka:/var/lib/kafka/data

  mosquitto:
    <<: *server
    image: eclipse-mosquitto:2.0
    command:
      - sh
      - -ec
      - |
        rm -f /tmp/passwords
        mosquitto_passwd -b -c /tmp/passwords sitewatch "$$(cat /secrets/mqtt)"
        chown mosquitto:mosquitto /tmp/passwords
        exec mosquitto -c /mosquitto.conf
    ports: ["127.0.0.1:${MQTT_PORT:-1883}:1883"]
    volumes:
      - ./mosquitto.conf:/mosquitto.conf:ro
      - secrets:/secrets:ro
      - mosquitto:/mosquitto/data

  redis:
    <<: *server
    image: redis:8
    entrypoint:
      - sh
      - -ec
      - exec docker-entrypoint.sh redis-server --appendonly yes --requirepass "$$(cat /secrets/redis)"
    ports: ["127.0.0.1:${REDIS_PORT:-6379}:6379"]
    volumes:
      - secrets:/secrets:ro
      - redis:/data

  rabbitmq:
    <<: *server
    image: rabbitmq:4.2-management
    hostname: rabbitmq # its data directory is named after the host
    entrypoint:
      - sh
      - -ec
      - |
        export RABBITMQ_DEFAULT_PASS="$$(cat /secrets/rabbitmq)"
        exec docker-entrypoint.sh rabbitmq-server
    environment:
      RABBITMQ_DEFAULT_USER: sitewatch
    ports:
      - 127.0.0.1:${RABBITMQ_PORT:-5672}:5672
      - 127.0.0.1:${RABBITMQ_UI_PORT:-15672}:15672
    volumes:
      - secrets:/secrets:ro
      - rabbitmq:/var/lib/rabbitmq

  influxdb:
    <<: *server
    image: influxdb:2.7
    environment:
      DOCKER_INFLUXDB_INIT_MODE: setup
      DOCKER_INFLUXDB_INIT_ORG: sitewatch
      DOCKER_INFLUXDB_INIT_BUCKET: sitewatch
      DOCKER_INFLUXDB_INIT_USERNAME: sitewatch
      DOCKER_INFLUXDB_INIT_PASSWORD_FILE: /secrets/influxdb
      DOCKER_INFLUXDB_INIT_ADMIN_TOKEN_FILE: /secrets/influxdb-token
      INFLUXD_REPORTING_DISABLED: "true"
    ports: ["127.0.0.1:${INFLUXDB_PORT:-8086}:8086"]
    volumes:
      - secrets:/secrets:ro
      - influxdb:/var/lib/influxdb2
      - influxdb-config:/etc/influxdb2

  elasticsearch:
    <<: *server
    image: elasticsearch:8.19.21
    init: true
    # ELASTIC_PASSWORD_FILE requires an owner-only file, which the worker could not read.
    entrypoint:
      - sh
      - -ec
      - |
        export ELASTIC_PASSWORD="$$(cat /secrets/elasticsearch)"
        exec /usr/local/bin/docker-entrypoint.sh eswrapper
    environment:
      discovery.type: single-node
      xpack.security.enabled: "true"
      xpack.ml.enabled: "false"
      ES_JAVA_OPTS: -Xms512m -Xmx512m
    healthcheck:
      <<: *patient
      test:
        - CMD-SHELL
        - curl -fsS -u "elastic:$$(cat /secrets/elasticsearch)" "127.0.0.1:9200/_cluster/health?wait_for_status=yellow&timeout=5s"
    ports: ["127.0.0.1:${ELASTICSEARCH_PORT:-9200}:9200"]
    volumes:
      - secrets:/secrets:ro
      - elasticsearch:/usr/share/elasticsearch/data

  prometheus:
    <<: *server
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ./prometheus-rules.yaml:/etc/prometheus/rules.yml:ro
      - secrets:/secrets:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]

  grafana:
    <<: *server
    image: grafana/grafana:12.2.0
    entrypoint:
      - sh
      - -ec
      - |
        export GF_SECURITY_ADMIN_PASSWORD="$$(cat /secrets/grafana)"
        export GF_SECURITY_SECRET_KEY="$$(cat /secrets/grafana-key)"
        export INFLUXDB_TOKEN="$$(cat /secrets/influxdb-token)"
        exec /run.sh
    environment:
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/rooms.json
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - secrets:/secrets:ro
      - grafana:/var/lib/grafana

  # Kibana may not connect as the superuser, and its own user has no password until one is set.
  kibana-user:
    profiles: [kibana]
    image: elasticsearch:8.19.21
    depends_on:
      elasticsearch: {condition: service_healthy}
    entrypoint:
      - sh
      - -ec
      - >-
        curl -fsS --retry 5 -u "elastic:$$(cat /secrets/elasticsearch)"
        -H "Content-Type: application/json" -d "{\"password\": \"$$(cat /secrets/kibana-system)\"}"
        http://elasticsearch:9200/_security/user/kibana_system/_password
    volumes:
      - secrets:/secrets:ro

  kibana:
    <<: *server
    profiles: [kibana]
    image: kibana:8.19.21
    depends_on:
      kibana-user: {condition: service_completed_successfully}
    command:
      - sh
      - -ec
      - |
        export ELASTICSEARCH_PASSWORD="$$(cat /secrets/kibana-system)"
        exec /usr/local/bin/kibana-docker
    environment:
      ELASTICSEARCH_HOSTS: http://elasticsearch:9200
      ELASTICSEARCH_USERNAME: kibana_system
      TELEMETRY_OPTIN: "false"
    ports: ["127.0.0.1:${KIBANA_PORT:-5601}:5601"]
    volumes:
      - secrets:/secrets:ro

volumes:
  elasticsearch:
  grafana:
  influxdb:
  influxdb-config:
  kafka:
  mosquitto:
  prometheus:
  rabbitmq:
  redis:
  secrets:
  worker:
