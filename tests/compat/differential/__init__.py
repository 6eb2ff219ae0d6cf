"""The same seeded random requests go to cordwood and Apache Kafka, and the replies are compared.

`generators` draws requests from what the `world` holds, `pair` sends them to both brokers,
`comparing` finds the differences, and `known` excuses those that docs/compatibility.md lists.
"""
