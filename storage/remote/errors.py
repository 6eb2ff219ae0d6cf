"""None is an OSError, which would take a partition offline. Clients try again after these."""

from protocol.errors import ErrorCode, KafkaError


class BucketError(KafkaError):
    def __init__(self, message: str) -> None:
        super().__init__(ErrorCode.KAFKA_STORAGE_ERROR, message)

    def __str__(self) -> str:
        return self.message or ""


class SharedHistory(BucketError):
    """A clone of the disk cannot tell that it is one, and writes to the original's history."""


class DamagedObject(BucketError):
    pack: bytes | None = None  # its id, if it is one

    def __init__(self, name: str, problem: str) -> None:
        super().__init__(f"the object {name} {problem}")
