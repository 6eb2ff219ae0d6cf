"""Measures cordwood beside Apache Kafka. See `python -m bench --help`.

`catalogue` lists the `workloads` and their targets, and `contestants` starts the brokers. `runner`
gives each contestant its rounds, `disk` measures the disk between them, and `report` prints the
table. Workloads are built from `measure`, `payloads` and `replay`. `scaling` is a second command.
"""
