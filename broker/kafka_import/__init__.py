"""Turns the directories of a stopped, single-node Apache Kafka into a data directory of ours."""
