"""Record batches, whole or damaged, that are built anew for each broker."""

from msgspec import Struct

from harness.batches import batch, patched

DAMAGE = ("crc", "cut", "twice", "empty", "count", "last_offset_delta", "max_timestamp", "control")


class BatchSpec(Struct):
    """A record batch, still to be given a broker's own id for its producer."""

    records: list
    codec: str
    producer_id: int
    producer_epoch: int
    base_sequence: int
    transactional: bool
    damage: str | None

    def build(self):
        options = {name: getattr(self, name) for name in self.__struct_fields__[1:-1]}
        data = batch(*self.records, **options)
        match self.damage:
            case "crc":
                return data[:17] + bytes(4) + data[21:]
            case "cut":
                return data[:-1]
            case "twice":
                return data + data
            case "empty":
                return b""
            case "count" | "last_offset_delta" | "max_timestamp":
                return patched(data, **{self.damage: 7})
            case "control":
                return patched(data, attributes=0x20 | data[22])
        return data
