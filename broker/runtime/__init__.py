"""What every part runs on: threads, periodic jobs, logging and counters.

`workers` owns tasks and threads, and repeats work with `periodic`. `turns` lets long work share
the loop. `logs` sets up the log, and `traffic` counts requests in a `histogram`. Parts tell an
operator how they are through `health` and `metrics`. The rest stand alone. Nothing here imports
another part of the broker.
"""
