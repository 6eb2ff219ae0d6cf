# The settings of the KRaft example for confluentinc/cp-kafka, with a usual health check and
# init container.
services:
  broker:
    image: repo-cordwood
    hostname: broker
    ports: ["9092:9092", "9101:9101"]
    environment:
      CLUSTER_ID: Q29uZmx1ZW50LWV4YW1wbA
      KAFKA_NODE_ID: 1
      KAFKA_BROKER_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@broker:29093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: PLAINTEXT://broker:29092,CONTROLLER://broker:29093,PLAINTEXT_HOST://0.0.0.0:9092
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://broker:29092,PLAINTEXT_HOST://localhost:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,PLAINTEXT_HOST:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: PLAINTEXT
      KAFKA_LOG_DIRS: /tmp/kraft-combined-logs
      KAFKA_JMX_HOSTNAME: localhost
      KAFKA_JMX_PORT: 9101
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      test: kafka-broker-api-versions --bootstrap-server localhost:9092
      interval: 2s
      start_period: 1m

  init:
    image: repo-cordwood
    profiles: [init]
    depends_on: [broker]
    entrypoint: [/bin/sh, -ec]
    command:
      - |
        kafka-topics --bootstrap-server broker:29092 --create --if-not-exists --topic orders \
          --partitions 3 --replication-factor 1
        kafka-topics --bootstrap-server broker:29092 --list
