# `docker compose up` serves localhost:9092 to this machine, and cordwood:9092 to other services.
# The schema registry is on port 8081 of both.
services:
  cordwood:
    build:
      context: .
      dockerfile: docker/Dockerfile
    environment:
      KAFKA_CORDWOOD_REGISTRY_LISTENER: "0.0.0.0:8081"
    ports:
      - "127.0.0.1:9092:9092"
      - "127.0.0.1:8081:8081"
    volumes:
      - data:/var/lib/cordwood

volumes:
  data:
