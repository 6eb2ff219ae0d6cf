# `docker compose up` serves localhost:9092 to this machine, and cordwood:9092 to other services.
services:
  cordwood:
    build:
      context: .
      dockerfile: docker/Dockerfile
    ports:
      - "127.0.0.1:9092:9092"
    volumes:
      - data:/var/lib/cordwood

volumes:
  data:
