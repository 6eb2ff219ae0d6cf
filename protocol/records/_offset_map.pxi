# The offset map: an open-addressing table from a key's salted MD5 to its latest offset.

cdef extern from "_md5.h" nogil:
    enum: MD5_MAX_SALT
    ctypedef struct md5_digest:
        uint32_t word[4]
    ctypedef struct md5_input:
        const uint8_t *data
        size_t size
    uint32_t md5_word(const uint8_t *at)
    void md5_many(md5_input salt, const md5_input *keys, int count, md5_digest *digests)

from libc.stdint cimport INT64_MAX

cdef extern from * nogil:
    void __builtin_prefetch(const void *address)

cdef enum:
    FIRST_SLOTS = 1024
    GROUP_SIZE = 32
    CONTROL = 0x20

cdef struct Slot:
    md5_digest digest
    int64_t next_offset  # the offset plus one: 0 marks a free slot, and below 0 one still to move

cdef struct Table:
    Slot *slots
    size_t slot_count
    size_t max_slots
    size_t key_count
    size_t max_keys
    md5_input salt

cdef struct Walk:  # over the records of many batches, leaving out control batches
    Cursor batches
    Batch batch
    int64_t records_left  # in `batch`
    int64_t passed  # the last offset of the batches that are finished
    bint malformed

cdef struct Entry:  # a record
    int64_t offset
    int64_t passed  # the walk's, when it came to this record
    int64_t horizon
    bint has_horizon
    bint has_key
    bint tombstone

cdef struct Group:  # records that are hashed together, so that their cache misses overlap
    int count
    Entry entries[GROUP_SIZE]
    md5_digest digests[GROUP_SIZE]


cdef inline size_t home_of(const Table *table, const md5_digest *digest) noexcept nogil:
    return <size_t>((<uint64_t>digest.word[0] * table.slot_count) >> 32)


cdef inline Slot *slot_for(const Table *table, const md5_digest *digest) noexcept nogil:
    """The digest's slot, or the one that it would take. The table always has one to spare."""
    cdef size_t index = home_of(table, digest)
    while table.slots[index].next_offset > 0:
        if memcmp(&table.slots[index].digest, digest, sizeof(md5_digest)) == 0:
            break
        index += 1
        if index == table.slot_count:
            index = 0
    return &table.slots[index]


cdef bint grow(Table *table) noexcept nogil:
    """Rehashes in place, so that an old and a new table never add up to more than the limit."""
    cdef size_t index, old_count = table.slot_count
    cdef size_t new_count = min(2 * old_count, table.max_slots)
    cdef Slot *slots = <Slot *>realloc(table.slots, new_count * sizeof(Slot))
    cdef Slot *target
    cdef Slot moving
    if slots == NULL:
        return False
    memset(slots + old_count, 0, (new_count - old_count) * sizeof(Slot))
    table.slots, table.slot_count = slots, new_count
    for index in range(old_count):
        slots[index].next_offset = -slots[index].next_offset
    for index in reversed(range(old_count)):
        while slots[index].next_offset < 0:
            moving = slots[index]
            moving.next_offset = -moving.next_offset
            target = slot_for(table, &moving.digest)
            slots[index] = target[0]
            target[0] = moving
    return True


cdef inline Walk begin_walk(Cursor batches) noexcept nogil:
    cdef Walk walk
    memset(&walk, 0, sizeof(Walk))
    walk.batches = batches
    walk.passed = walk.batch.last_offset = -1
    return walk


cdef inline bint next_record(Walk *walk, Record *record) noexcept nogil:
    """False at the end, and at bytes that do not parse."""
    while walk.records_left == 0:
        walk.malformed = walk.batch.records.at != walk.batch.records.end
        walk.passed = max(walk.passed, walk.batch.last_offset)
        if walk.malformed or walk.batches.at == walk.batches.end:
            return False
        if not read_batch(&walk.batches, &walk.batch):
            walk.malformed = True
            return False
        if walk.batch.attributes & CONTROL:
            walk.batch.records.at = walk.batch.records.end
        else:
            walk.records_left = walk.batch.count
    walk.records_left -= 1
    walk.malformed = not read_record(&walk.batch.records, record)
    return not walk.malformed


cdef bint read_group(const Table *table, Walk *walk, Group *group) noexcept nogil:
    """False if no record is left. A group spans batches, which may each hold only one."""
    cdef md5_input keys[GROUP_SIZE]
    cdef Record record
    cdef int i, count = 0
    while count < GROUP_SIZE and not walk.malformed and next_record(walk, &record):
        keys[count] = md5_input(record.key, max(record.key_size, 0))
        group.entries[count] = Entry(
            plus(walk.batch.base_offset, record.offset_delta),
            walk.passed,
            walk.batch.base_timestamp,
            walk.batch.attributes & DELETE_HORIZON,
            record.key_size >= 0,
            record.tombstone,
        )
        count += 1
    md5_many(table.salt, keys, count, group.digests)
    for i in range(count):
        __builtin_prefetch(&table.slots[home_of(table, &group.digests[i])])
    group.count = count
    return count > 0


cdef Outcome fill_table(
    Table *table, Cursor batches, int64_t start, int64_t end, int64_t *covered
) noexcept nogil:
    cdef Walk walk = begin_walk(batches)
    cdef Group group
    cdef const Entry *entry
    cdef Slot *slot
    cdef int i
    while read_group(table, &walk, &group):
        for i in range(group.count):
            entry = &group.entries[i]
            if not entry.has_key or not start <= entry.offset < end:
                continue
            if table.key_count == table.max_keys:
                covered[0] = max(covered[0], entry.passed)
                return STOPPED
            if table.slot_count < table.max_slots and 2 * table.key_count >= table.slot_count:
                if not grow(table):
                    return NO_MEMORY
            slot = slot_for(table, &group.digests[i])
            table.key_count += slot.next_offset == 0
            slot[0] = Slot(group.digests[i], entry.offset + 1)
            covered[0] = max(covered[0], entry.offset)
    covered[0] = max(covered[0], walk.passed)
    return MALFORMED if walk.malformed else DONE


@cython.final
cdef class OffsetMap:
    cdef Table table
    cdef bytes salt
    cdef bint busy

    def __cinit__(self, int64_t max_slots, int64_t max_keys, bytes salt not None):
        if not 0 < max_keys < max_slots <= INT32_MAX or len(salt) > MD5_MAX_SALT:
            raise ValueError("an offset map needs more slots than keys, and a short salt")
        self.salt = salt
        self.table.salt = md5_input(<const uint8_t *><const char *>salt, len(salt))
        self.table.max_slots, self.table.max_keys = max_slots, max_keys
        self.table.slot_count = min(max_slots, <int64_t>FIRST_SLOTS)
        self.table.slots = <Slot *>calloc(self.table.slot_count, sizeof(Slot))
        if self.table.slots == NULL:
            raise MemoryError

    def __dealloc__(self):
        free(self.table.slots)

    def __len__(self):
        return self.table.key_count

    @property
    def size_bytes(self):
        return self.table.slot_count * sizeof(Slot)

    cdef int claim(self) except -1:
        # Growing moves the slots, which would leave a second thread reading freed memory.
        if self.busy:
            raise RuntimeError("the offset map is in use on another thread")
        self.busy = True
        return 0

    def get(self, bytes key not None):
        cdef md5_input message = md5_input(<const uint8_t *><const char *>key, len(key))
        cdef md5_digest digest
        md5_many(self.table.salt, &message, 1, &digest)
        self.claim()
        cdef int64_t next_offset = slot_for(&self.table, &digest).next_offset
        self.busy = False
        return next_offset - 1

    def put_digest(self, bytes digest not None, int64_t offset):
        if len(digest) != sizeof(md5_digest) or self.table.key_count or not 0 <= offset < INT64_MAX:
            raise ValueError("only an empty offset map takes a digest, with an offset")
        cdef md5_digest words
        cdef int i
        for i in range(4):
            words.word[i] = md5_word(<const uint8_t *><const char *>digest + 4 * i)
        self.claim()
        slot_for(&self.table, &words)[0] = Slot(words, offset + 1)
        self.table.key_count = 1
        self.busy = False

    def fill(self, batches, int64_t start_offset, int64_t end_offset):
        cdef Borrowed data = borrow(batches)
        cdef int64_t covered = -1
        self.claim()
        cdef PyThreadState *thread = release_gil(data.bytes)
        cdef Outcome outcome = fill_table(
            &self.table, data.bytes, max(start_offset, 0), end_offset, &covered
        )
        retake_gil(thread)
        self.busy = False
        check(outcome)
        return covered, outcome == STOPPED
