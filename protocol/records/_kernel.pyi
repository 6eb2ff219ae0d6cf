from protocol.records.twin import OffsetMap as OffsetMap
from protocol.records.twin import filter_batches as filter_batches
from protocol.records.twin import find_timestamp as find_timestamp
from protocol.records.twin import is_flawless as is_flawless
from protocol.records.twin import list_batches as list_batches
from protocol.records.twin import measure_sound_batches as measure_sound_batches
from protocol.records.twin import outline_batches as outline_batches
from protocol.records.twin import scan_records as scan_records
