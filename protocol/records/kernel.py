"""The per-record loops: compiled where that was possible, and otherwise their Python version."""

try:
    from protocol.records._kernel import (
        OffsetMap,
        encode_batch,
        encode_records,
        filter_batches,
        find_timestamp,
        header_if_valid,
        list_batches,
        measure_sound_batches,
        outline_batches,
        scan_records,
        stamp,
    )

    COMPILED = True
except ImportError:
    from protocol.records.python_kernel import (
        OffsetMap,
        encode_batch,
        encode_records,
        filter_batches,
        find_timestamp,
        header_if_valid,
        list_batches,
        measure_sound_batches,
        outline_batches,
        scan_records,
        stamp,
    )

    COMPILED = False

__all__ = [
    "COMPILED",
    "OffsetMap",
    "encode_batch",
    "encode_records",
    "filter_batches",
    "find_timestamp",
    "header_if_valid",
    "list_batches",
    "measure_sound_batches",
    "outline_batches",
    "scan_records",
    "stamp",
]
