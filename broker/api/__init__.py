"""A module for each Kafka API, and nothing else.

Each has `handle(request, call)`, and is found by its name when its API is first used. No handler
imports another: what several share lies in `broker.requests`.
"""
