"""A module per API, with its request and response in exactly the versions that the broker serves.

Class and field names are Kafka's. `protocol.codec.declare` explains the notation. Nothing is
imported here, so that an API costs nothing until it is used.
"""
