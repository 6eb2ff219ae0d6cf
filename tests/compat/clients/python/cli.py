"""What the Python programs share."""

import signal
import sys
import threading


def run(*commands):
    bootstrap, name, *arguments = sys.argv[1:]
    return {command.__name__: command for command in commands}[name](bootstrap, *arguments)


def on_sigterm():
    stopped = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopped.set())
    return stopped


def show(partition, offset, key, value):
    print(partition, offset, key.decode(), "NULL" if value is None else value.decode(), flush=True)
