"""The checks on batches that come from a partition's leader, which has checked their records."""

from protocol.errors import ErrorCode, KafkaError
from protocol.records.batch import HEADER_SIZE, INT64_MAX, read_header
from protocol.records.kernel import measure_sound_batches
from storage.log.validation import FROM_LEADER, ValidBatch


def check_replicated(batches: memoryview, end_offset: int) -> list[ValidBatch]:
    """Each whole batch. A fragment at the end is left out.

    OFFSET_OUT_OF_RANGE means that a batch begins before the log's end. That is also so when an
    empty log was started inside a batch: restart it at that batch's base offset.
    """
    sound = measure_sound_batches(batches, 0)
    rest = len(batches) - sound
    if rest >= HEADER_SIZE and read_header(batches, sound).size <= rest:
        raise KafkaError(ErrorCode.CORRUPT_MESSAGE, f"The batch at byte {sound} is damaged")
    valid, position = [], 0
    while position < sound:
        header = read_header(batches, position)
        if header.base_offset < end_offset:
            message = f"A batch begins at offset {header.base_offset}, before {end_offset}"
            raise KafkaError(ErrorCode.OFFSET_OUT_OF_RANGE, message)
        if not header.base_offset <= header.last_offset < INT64_MAX - 1:
            message = f"The batch at byte {position} has impossible offsets"
            raise KafkaError(ErrorCode.CORRUPT_MESSAGE, message)
        valid.append(ValidBatch(batches[position : position + header.size], header, FROM_LEADER))
        end_offset = header.next_offset
        position += header.size
    return valid
