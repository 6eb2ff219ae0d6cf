"""Failures that are the operator's to fix."""


class StartupError(Exception):
    """Stops start-up. It is shown as one line with no traceback, so it must name the cause."""


class KafkasData(StartupError):
    """The data directories are Apache Kafka's."""

    def __init__(self, directories: list[str]) -> None:
        super().__init__(f"{directories[0]} belongs to Apache Kafka")
        self.directories = directories
