"""Kafka's bytes as messages and record batches, and back. No I/O.

`messages` declares each API's request and response, which `codec` reads and writes after a
`header`. `records` is the format of batches. The other modules are Kafka's shared terms.
"""
