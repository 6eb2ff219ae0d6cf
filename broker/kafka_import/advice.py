"""What a broker says when it is started on Kafka's directories."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from broker.kafka_import.settings import are_kafkas, gather

# The image names its own volume, because what lies beside a mounted directory does not last.
TARGET_VARIABLE = "CORDWOOD_IMPORT_TO"


def import_advice(directories: Sequence[str], file: Path | None, from_env: bool) -> str:
    """One line that ends with the command. The last two are what the broker was started with."""
    settings = gather(file, os.environ if from_env else {})
    sources = list(directories)
    if (given := settings.get("metadata.log.dir")) and given.text:
        sources.append(os.path.abspath(given.text))
    volume = os.environ.get(TARGET_VARIABLE)
    target = volume if volume and volume not in sources else f"{sources[0]}-cordwood"
    command = ["cordwood", "import", *dict.fromkeys(sources), "--to", target]
    if file and are_kafkas(gather(file, {})):
        command += ["--config", os.path.abspath(file)]
    if from_env and are_kafkas(settings):
        command.append("--from-env")
    first = f"mount a named volume at {target} and " if target == volume else ""
    return (
        f"{sources[0]} belongs to Apache Kafka, and was left as it is. "
        f"To copy its data, {first}run: {shlex.join(command)}"
    )
