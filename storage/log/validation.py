"""Decides whether a batch may enter a log, and puts it in the form in which it is stored.

Nothing here knows a log's state, so it can run on any thread. What does need that state (the
segment size, sequences, transactions) is checked on append.
"""

from enum import Enum, auto

from msgspec import Struct

from protocol.errors import ErrorCode, KafkaError
from protocol.records.batch import (
    CODEC_MASK,
    HEADER_SIZE,
    INT64_MAX,
    INT64_MIN,
    LOG_APPEND_TIME,
    MAGIC,
    MAGIC_POSITION,
    NO_TIMESTAMP,
    PREFIX_SIZE,
    BatchHeader,
    CorruptBatch,
    assemble,
    decompress_records,
    has_valid_crc,
    read_header,
    seal,
)
from protocol.records.compression import (
    Buffer,
    Codec,
    CorruptStream,
    DecompressedTooLarge,
    compress,
    decompress,
)
from protocol.records.kernel import encode_records, header_if_valid, scan_records
from protocol.records.record import RecordReader
from storage.clock import Clock
from storage.config import LogConfig

_MIN_LENGTH = 14  # of the oldest message format
_LISTED_RECORDS = 1000
_CODECS = {
    "uncompressed": Codec.NONE,
    "gzip": Codec.GZIP,
    "snappy": Codec.SNAPPY,
    "lz4": Codec.LZ4,
    "zstd": Codec.ZSTD,
}


class Origin(Enum):
    CLIENT = auto()
    BROKER = auto()  # a coordinator's records, or a marker
    LEADER = auto()  # a follower's copy, which has its offsets and leader epoch already


FROM_CLIENT, FROM_BROKER, FROM_LEADER = Origin  # an enum's members are slow to look up


class ValidBatch(Struct, gc=False):
    data: memoryview | bytearray
    header: BatchHeader
    origin: Origin


class RecordsRejected(KafkaError):
    """`record_errors` has the index of each record to blame, and what is wrong with it."""

    def __init__(self, code: ErrorCode, message: str, record_errors: list[tuple[int, str]]) -> None:
        super().__init__(code, message)
        self.record_errors = record_errors


class OverBudget(Exception):
    """The batch needs more work than the caller allowed. It has not been changed."""


def validate(
    records: memoryview,
    config: LogConfig,
    now_ms: int,
    allow_zstd: bool = True,
    compression_budget: int | None = None,
) -> ValidBatch:
    """Checks what a producer sent for one partition, in Kafka's order, and patches it in place.

    `compression_budget` is the most bytes that this call may decompress or compress.
    """
    earliest = now_ms - config.message_timestamp_before_max_ms
    latest = now_ms + config.message_timestamp_after_max_ms
    if config.log_append_time:
        earliest, latest = INT64_MIN, INT64_MAX
    elif latest > INT64_MAX:
        latest = INT64_MAX
    header = None
    if allow_zstd and len(records) <= config.max_message_bytes:
        header = header_if_valid(records, earliest, latest, config.compact)
    if header is None:
        records = _only_batch(records, config, allow_zstd)
        header, as_it_came = _sound_header(records), False
    else:
        as_it_came = config.compression_type == "producer" and not config.log_append_time
    plain: Buffer
    if codec := header.attributes & CODEC_MASK:
        limit = config.max_decompressed_message_bytes
        if compression_budget is not None and compression_budget < limit:
            limit = compression_budget
        plain = _decompress(codec, records[HEADER_SIZE:], config, limit)
    elif as_it_came:
        return ValidBatch(records, header, FROM_CLIENT)
    else:
        plain = records[HEADER_SIZE:]
    max_timestamp, in_order = _check_records(plain, header, config, earliest, latest)
    if as_it_came and in_order and max_timestamp == header.max_timestamp:
        return ValidBatch(records, header, FROM_CLIENT)

    attributes = header.attributes
    if config.log_append_time:
        attributes |= LOG_APPEND_TIME
        max_timestamp = now_ms
    else:
        attributes &= ~LOG_APPEND_TIME
    target = _CODECS.get(config.compression_type, codec)
    if target != codec or (codec and not in_order):
        if compression_budget is not None and len(plain) > compression_budget:
            raise OverBudget
        header.attributes, header.max_timestamp = attributes, max_timestamp
        plain = plain if in_order else _renumbered(plain, header)
        return ValidBatch(_recompressed(plain, header, target, config), header, FROM_CLIENT)
    if max_timestamp != header.max_timestamp or attributes != header.attributes:
        header.attributes, header.max_timestamp = attributes, max_timestamp
        seal(records, header)
    return ValidBatch(records, header, FROM_CLIENT)


def validate_own(batch: bytearray, config: LogConfig, clock: Clock) -> ValidBatch:
    """For a batch that the broker built: trusts its records, and applies the topic's settings."""
    header = read_header(batch)
    _check_size(len(batch), config)
    if config.log_append_time:
        header.attributes |= LOG_APPEND_TIME
        header.max_timestamp = clock.real_ms()
        seal(batch, header)
    target = _CODECS.get(config.compression_type)
    if target is not None and target != header.codec and not header.is_control:
        batch = _recompressed(decompress_records(batch, header), header, target, config)
    return ValidBatch(batch, header, FROM_BROKER)


def _only_batch(records: memoryview, config: LogConfig, allow_zstd: bool) -> memoryview:
    """The one batch that a request may hold for a partition, less any fragment behind it."""
    batch = _first_batch(records)
    if batch is None:
        raise KafkaError(ErrorCode.INVALID_RECORD, "The records hold no whole batch.")
    if batch[MAGIC_POSITION] != MAGIC:
        raise KafkaError(
            ErrorCode.INVALID_RECORD,
            f"The batch has magic {batch[MAGIC_POSITION]}; only magic {MAGIC} is accepted.",
        )
    if not allow_zstd and len(batch) >= HEADER_SIZE and read_header(batch).codec == Codec.ZSTD:
        raise KafkaError(
            ErrorCode.UNSUPPORTED_COMPRESSION_TYPE, "zstd needs Produce version 7 or later."
        )
    if _first_batch(records[len(batch) :]) is not None:
        raise KafkaError(
            ErrorCode.INVALID_RECORD, "A request may hold only one batch for each partition."
        )
    if any(batch[:8]):
        raise KafkaError(ErrorCode.INVALID_RECORD, "The batch's base offset must be 0.")
    _check_size(len(batch), config)
    if len(batch) < HEADER_SIZE:
        raise KafkaError(
            ErrorCode.CORRUPT_MESSAGE, f"The batch has {len(batch)} bytes, too few for its header."
        )
    return batch


def _first_batch(records: memoryview) -> memoryview | None:
    if len(records) < PREFIX_SIZE:
        return None
    length = int.from_bytes(records[8:PREFIX_SIZE], signed=True)
    if length < _MIN_LENGTH:
        raise KafkaError(
            ErrorCode.CORRUPT_MESSAGE, f"The batch states an impossible length, {length}."
        )
    if len(records) > MAGIC_POSITION and records[MAGIC_POSITION] > MAGIC:
        raise KafkaError(
            ErrorCode.CORRUPT_MESSAGE, f"The batch has an unknown magic, {records[MAGIC_POSITION]}."
        )
    size = PREFIX_SIZE + length
    return records[:size] if size <= len(records) else None


def _check_size(size: int, config: LogConfig) -> None:
    if size > config.max_message_bytes:
        raise KafkaError(
            ErrorCode.MESSAGE_TOO_LARGE,
            f"The batch takes {size} bytes, and max.message.bytes is {config.max_message_bytes}.",
        )


def _sound_header(batch: memoryview) -> BatchHeader:
    if not has_valid_crc(batch):
        raise KafkaError(ErrorCode.CORRUPT_MESSAGE, "The batch does not match its CRC.")
    header = read_header(batch)
    if header.is_control:
        fault = "Clients may not write control batches."
    elif header.base_sequence < 0 <= header.producer_id:
        fault = f"The batch of producer {header.producer_id} has no sequence number."
    elif not 0 < header.record_count == header.last_offset_delta + 1:
        fault = (
            f"The batch states {header.record_count} records and {header.last_offset_delta + 1} "
            "offsets; they must be equal, and at least 1."
        )
    else:
        return header
    raise KafkaError(ErrorCode.INVALID_RECORD, fault)


def _decompress(codec: int, payload: Buffer, config: LogConfig, limit: int) -> Buffer:
    try:
        return decompress(codec, payload, limit)
    except DecompressedTooLarge:
        if limit < config.max_decompressed_message_bytes:
            raise OverBudget from None
        raise KafkaError(
            ErrorCode.INVALID_RECORD,
            f"The batch decompresses to more than max.decompressed.message.bytes, {limit}.",
        ) from None
    except CorruptStream as error:
        raise KafkaError(
            ErrorCode.UNKNOWN_SERVER_ERROR, f"The batch cannot be decompressed: {error}."
        ) from None


def _check_records(
    plain: Buffer, header: BatchHeader, config: LogConfig, earliest: int, latest: int
) -> tuple[int, bool]:
    """Returns the largest timestamp, and whether the offset deltas are 0, 1, 2..."""
    try:
        max_timestamp, in_order, keyless, untimely = scan_records(
            plain, header.record_count, header.base_timestamp, earliest, latest, config.compact
        )
    except CorruptBatch as error:
        raise KafkaError(ErrorCode.INVALID_RECORD, f"The batch is malformed: {error}.") from None

    if header.attributes & LOG_APPEND_TIME:
        # Under this flag every record reads as having the header's timestamp.
        max_timestamp = header.max_timestamp
        refused = config.log_append_time or max_timestamp == NO_TIMESTAMP
        if refused or not earliest <= max_timestamp <= latest:
            everyone = range(min(header.record_count, _LISTED_RECORDS))
            untimely = list(set(everyone) - set(keyless))
            raise _rejection(keyless, untimely, "Only the broker may set LogAppendTime.")
        untimely = []
    if keyless or untimely:
        raise _rejection(
            keyless,
            untimely,
            f"The timestamp is outside [{earliest}, {latest}], the range that "
            "message.timestamp.before.max.ms and message.timestamp.after.max.ms allow.",
        )
    return max_timestamp, in_order


def _rejection(keyless: list[int], untimely: list[int], bad_time: str) -> RecordsRejected:
    no_key = "A compacted topic cannot take a record without a key."
    errors = [(index, no_key) for index in keyless] + [(index, bad_time) for index in untimely]
    if untimely:
        return RecordsRejected(ErrorCode.INVALID_TIMESTAMP, bad_time, sorted(errors))
    return RecordsRejected(ErrorCode.INVALID_RECORD, no_key, errors)


def _renumbered(plain: Buffer, header: BatchHeader) -> Buffer:
    reader, base_timestamp = RecordReader(plain), header.base_timestamp
    records = (reader.record(0, base_timestamp) for _ in range(header.record_count))
    return encode_records(records, base_timestamp)


def _recompressed(plain: Buffer, header: BatchHeader, codec: int, config: LogConfig) -> bytearray:
    levels: dict[int, int] = {
        Codec.GZIP: config.compression_gzip_level,
        Codec.LZ4: config.compression_lz4_level,
        Codec.ZSTD: config.compression_zstd_level,
    }
    payload = compress(codec, plain, levels.get(codec))
    _check_size(HEADER_SIZE + len(payload), config)
    header.attributes = header.attributes & ~CODEC_MASK | codec
    return assemble(header, payload)
