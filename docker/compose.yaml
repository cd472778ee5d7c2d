# docker compose -f docker/compose.yaml up --build
# Live page: http://localhost:7468    Grafana: http://localhost:3000    Prometheus: http://localhost:9090
name: driftwire

x-driftwire: &driftwire
  build: {context: .., dockerfile: docker/Dockerfile}
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  init: true
  depends_on:
    kafka: {condition: service_healthy}

x-worker: &worker
  <<: *driftwire
  environment:
    KAFKA_BOOTSTRAP_SERVERS: kafka:19092
  volumes: ["../config.yaml:/etc/driftwire/config.yaml:ro"]
  stop_grace_period: 30s

services:
  kafka:
    image: apache/kafka:4.4.0
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: COMPOSE
      KAFKA_LISTENERS: HOST://:9092,COMPOSE://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,COMPOSE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,COMPOSE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_LOG_RETENTION_HOURS: 2 # the traffic never ends
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 10s
      timeout: 20s
      start_period: 60s

  traffic:
    <<: *driftwire
    command: [demo, --traffic-only, --bootstrap-servers, "kafka:19092"]
    healthcheck: {disable: true}

  worker-1:
    <<: *worker
    ports: ["127.0.0.1:7468:7468"]

  worker-2: *worker

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro"]

  grafana:
    image: grafana/grafana:12.3.1
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/provisioning/dashboards/driftwire.json
    volumes:
      - ./grafana/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./grafana/datasources:/etc/grafana/provisioning/datasources:ro
