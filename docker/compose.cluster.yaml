# Three brokers and etcd: docker compose -f docker/compose.cluster.yaml up
# This machine reaches them at localhost:9092 to 9094, and other services at broker-1:19092 and so on.
name: cordwood-cluster

x-broker: &broker
  image: cordwood  # which broker-1 builds
  pull_policy: never
  depends_on:
    - etcd

x-settings: &settings
  KAFKA_CORDWOOD_ETCD_ENDPOINTS: http://etcd:2379
  KAFKA_LISTENERS: INTERNAL://:19092,HOST://:9092
  KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INTERNAL:PLAINTEXT,HOST:PLAINTEXT
  KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
  KAFKA_DEFAULT_REPLICATION_FACTOR: 3
  KAFKA_MIN_INSYNC_REPLICAS: 2

services:
  # One member is enough to try things on. Run three where the cluster matters.
  etcd:
    image: ${ETCD_IMAGE:-quay.io/coreos/etcd:v3.5.21}
    command:
      - etcd
      - --data-dir=/var/lib/etcd
      - --listen-client-urls=http://0.0.0.0:2379
      - --advertise-client-urls=http://etcd:2379
      - --auto-compaction-retention=1h
    volumes:
      - etcd:/var/lib/etcd

  broker-1:
    <<: *broker
    build:
      context: ..
      dockerfile: docker/Dockerfile
    environment:
      <<: *settings
      KAFKA_NODE_ID: 1
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://broker-1:19092,HOST://localhost:9092
    ports:
      - "127.0.0.1:9092:9092"
    volumes:
      - broker-1:/var/lib/cordwood

  broker-2:
    <<: *broker
    environment:
      <<: *settings
      KAFKA_NODE_ID: 2
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://broker-2:19092,HOST://localhost:9093
    ports:
      - "127.0.0.1:9093:9092"
    volumes:
      - broker-2:/var/lib/cordwood

  broker-3:
    <<: *broker
    environment:
      <<: *settings
      KAFKA_NODE_ID: 3
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://broker-3:19092,HOST://localhost:9094
    ports:
      - "127.0.0.1:9094:9092"
    volumes:
      - broker-3:/var/lib/cordwood

volumes:
  etcd:
  broker-1:
  broker-2:
  broker-3:
