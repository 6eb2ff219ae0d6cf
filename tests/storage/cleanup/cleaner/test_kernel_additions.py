"""The parts of the kernel that only the cleaner uses, compiled and in Python."""

import random
from array import array
from hashlib import md5

import pytest

from protocol.records import kernel, python_kernel
from protocol.records.batch import CODEC_MASK, CorruptBatch, read_header, seal
from protocol.records.filter_rules import FilterRules
from protocol.records.markers import Marker, build_marker
from storage.segment.segment import Segment
from tests.storage.rig import NOW, batch_of


@pytest.mark.parametrize("side", [kernel, python_kernel])
def test_a_digest_stands_for_its_key(side):
    latest = side.OffsetMap(8, 4, b"salt")
    latest.put_digest(md5(b"saltkey").digest(), 5)
    assert (latest.get(b"key"), latest.get(b"other"), len(latest)) == (5, -1, 1)
    with pytest.raises(ValueError, match="only an empty"):
        latest.put_digest(bytes(16), 5)


@pytest.mark.parametrize("seed", range(10))
def test_a_merged_outline_leaves_a_segment_as_the_full_one_does(rig, seed):
    chance, batches = random.Random(seed), []
    for offset in range(80):
        timestamp = chance.choice([-1, NOW + offset // 4 + chance.randrange(3)])
        batch = batch_of(bytes(chance.randrange(99)), timestamp=timestamp, codec=offset % 2)
        header = read_header(batch)
        header.base_offset = offset
        seal(batch, header)
        batches.append(batch)
    interval, cut = chance.choice([0, 200, 1000]), chance.randrange(80)

    def tracked(side):
        segment = Segment(rig.log.folder, 0)
        for chunk in (b"".join(batches[:cut]), b"".join(batches[cut:])):
            unindexed = segment.size - segment.indexed_position
            for stretch in side.outline_batches(chunk, unindexed, interval):
                segment.track(*stretch, interval)
        fields = ("size", "next_offset", "first_timestamp", "max_timestamp", "max_timestamp_offset")
        return [getattr(segment, name) for name in fields], [i.pending for i in segment.indexes]

    assert tracked(kernel) == tracked(python_kernel)


@pytest.mark.parametrize("side", [kernel, python_kernel])
def test_batches_are_listed_by_their_attributes(side):
    plain, zipped = batch_of(b"value"), batch_of(b"value", codec=1, producer_id=7)
    listed = side.list_batches(plain + zipped + plain, CODEC_MASK)
    assert listed == [(len(plain), len(plain + zipped), 1, 7, 0)]


@pytest.mark.parametrize("side", [kernel, python_kernel])
def test_a_marker_is_neither_mapped_nor_judged(side):
    marker = bytes(build_marker(7, 0, Marker(True, 0), NOW))
    latest = side.OffsetMap(8, 4, b"")
    assert (latest.fill(marker, 0, 1), len(latest)) == ((0, False), 0)
    latest.put_digest(md5(bytes([0, 0, 0, 1])).digest(), 5)
    assert side.filter_batches(marker, latest, FilterRules(anchors=array("q"))) == (marker, 0, 0)


@pytest.mark.parametrize("side", [kernel, python_kernel])
@pytest.mark.parametrize("size", [5, 61, -1])
def test_part_of_a_batch_has_no_outline(side, size):
    with pytest.raises(CorruptBatch):
        side.outline_batches(batch_of(b"value") + batch_of(b"value")[:size], 0, 100)
