"""The `cordwood` command.

`main` loads the one module of `commands` that is asked for; `compat` has the stand-ins for Kafka's
scripts. Commands reach a broker through `clients`, and print through `output`. The other modules
hold options and helpers that several commands share, such as `moving` for moves of replicas.
"""
