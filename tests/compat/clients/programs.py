"""The clients, what each can do, and how to start it."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.batches import CODECS
from tests.compat.clients.toolchains import built, java_program, require

HERE = Path(__file__).parent


@dataclass(frozen=True)
class Program:
    name: str
    command: Callable[[], list]
    codecs: Sequence[str] = CODECS
    endings: Sequence[str] = ("abort", "commit")  # how it can end a transaction
    sends_offsets: bool = True  # to a transaction


def _python(script):
    return [sys.executable, HERE / "python" / script]


def _old_kafka_python():
    # Python looks in a script's own folder first, so the copy there gets this release.
    install = [sys.executable, "-m", "pip", "install", "-q", "--target=.", "kafka-python==2.0.2"]
    return [sys.executable, built(HERE / "python", install) / "with_kafka_python.py"]


def _kcat():
    require("kcat")
    return ["sh", HERE / "kcat.sh"]


def node_script(folder):
    require("node", "npm")
    install = ["npm", "install", "--no-package-lock", "--no-audit", "--no-fund", "--silent"]
    return ["node", built(HERE / folder, install) / "client.js"]


def _go(name):
    require("go")
    return [built(HERE / "go", ["go", "build", "-mod=mod", "-o", "bin/", "./..."]) / "bin" / name]


PROGRAMS = [
    Program("aiokafka", lambda: _python("with_aiokafka.py")),
    Program("kafka-python", lambda: _python("with_kafka_python.py")),
    Program("kafka-python-2.0.2", _old_kafka_python, endings=()),
    Program("confluent-kafka", lambda: _python("with_confluent_kafka.py")),
    Program("kcat", _kcat, endings=("commit",), sends_offsets=False),
    Program("java", lambda: java_program(HERE / "java", "Client")),
    Program("kafkajs", lambda: node_script("node"), codecs=("none", "gzip")),
    Program("franz-go", lambda: _go("franz")),
    Program("sarama", lambda: _go("sarama")),
]
