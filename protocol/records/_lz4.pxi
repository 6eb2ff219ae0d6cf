# Inflates the lz4 frames that producers mostly send: one small block, with no checksum of its own.
# The lz4 library takes half as long again for those, with its call and its allocation.
# Nothing here says that a frame is bad. What it declines goes to the library, which does.

cdef enum:
    LZ4_CODEC = 3
    LZ4_MAGIC = 0x04224D18
    LZ4_MIN_FRAME_BYTES = 23  # so that its longest header and its end mark fit
    LZ4_PLAIN_FLAGS = 0x60  # version 1, independent blocks
    LZ4_HAS_SIZE = 0x08
    LZ4_SMALLEST_BLOCKS = 0x40  # of LZ4_BLOCK_BYTES
    LZ4_BLOCK_BYTES = 65536
    LZ4_MIN_MATCH = 4
    LZ4_LAST_LITERALS = 5  # a block ends with at least this many
    LZ4_MATCH_MARGIN = 12  # and its last match begins at least this far from the end
    LZ4_STRIDE = 16  # copies move this much at a time, so they overshoot by less

cdef uint32_t[5] XXH32_PRIMES = [2654435761, 2246822519, 3266489917, 668265263, 374761393]


cdef inline uint64_t load_little(const uint8_t *at, int size) noexcept nogil:
    cdef uint64_t number = 0
    cdef int i
    for i in range(size):
        number |= <uint64_t>at[i] << (8 * i)
    return number


cdef inline uint32_t rotate(uint32_t number, int bits) noexcept nogil:
    return number << bits | number >> (32 - bits)


cdef uint8_t descriptor_checksum(const uint8_t *data, int size) noexcept nogil:
    """The second byte of the xxHash32, for fewer than 16 bytes."""
    cdef const uint32_t *prime = XXH32_PRIMES
    cdef uint32_t state = prime[4] + size
    cdef int i
    for i in range(size // 4):
        state = rotate(state + <uint32_t>load_little(data + 4 * i, 4) * prime[2], 17) * prime[3]
    for i in range(size - size % 4, size):
        state = rotate(state + data[i] * prime[4], 11) * prime[0]
    state = (state ^ state >> 15) * prime[1]
    state = (state ^ state >> 13) * prime[2]
    return <uint8_t>((state ^ state >> 16) >> 8)


cdef inline bint extend_length(Cursor *block, Py_ssize_t *length) noexcept nogil:
    cdef uint8_t byte = 255
    while byte == 255 and block.at < block.end:
        byte = block.at[0]
        block.at += 1
        length[0] += byte
    return byte != 255


cdef inline void repeat(uint8_t *to, Py_ssize_t distance, Py_ssize_t length) noexcept nogil:
    """Copies a match, which may overlap itself."""
    cdef Py_ssize_t done
    if distance < LZ4_STRIDE:
        for done in range(length):
            to[done] = to[done - distance]
        return
    memcpy(to, to - distance, LZ4_STRIDE)
    done = LZ4_STRIDE
    while done < length:
        memcpy(to + done, to + done - distance, LZ4_STRIDE)
        done += LZ4_STRIDE


cdef Py_ssize_t inflate_block(Cursor block, uint8_t *plain) noexcept nogil:
    """Returns the size, or -1. `plain` has room for LZ4_BLOCK_BYTES and a stride."""
    cdef Py_ssize_t size = 0, match_start = -LZ4_MATCH_MARGIN, literals, length, distance
    while block.at < block.end:
        literals, length = block.at[0] >> 4, block.at[0] & 15
        block.at += 1
        if literals < 15 and block.end - block.at >= LZ4_STRIDE:  # so a distance follows them
            memcpy(plain + size, block.at, LZ4_STRIDE)
        else:
            if literals == 15 and not extend_length(&block, &literals):
                return -1
            if literals > block.end - block.at or literals > LZ4_BLOCK_BYTES - size:
                return -1
            memcpy(plain + size, block.at, literals)
            if block.end - block.at - literals < 2:
                size += literals
                if block.at + literals != block.end or literals < LZ4_LAST_LITERALS:
                    return -1
                return size if size - match_start >= LZ4_MATCH_MARGIN else -1
        match_start = size = size + literals
        distance = load_little(block.at + literals, 2)
        block.at += literals + 2
        if length == 15 and not extend_length(&block, &length):
            return -1
        length += LZ4_MIN_MATCH
        if not 0 < distance <= size or length > LZ4_BLOCK_BYTES - size:
            return -1
        repeat(plain + size, distance, length)
        size += length
    return -1


cdef Py_ssize_t inflate_frame(Cursor frame, uint8_t *plain) noexcept nogil:
    """As `inflate_block`. A frame is: magic, descriptor, its checksum, block size, block, zero."""
    if frame.end - frame.at < LZ4_MIN_FRAME_BYTES or load(frame.at, 4) != LZ4_MAGIC:
        return -1
    cdef const uint8_t *descriptor = frame.at + 4
    cdef int descriptor_size = 10 if descriptor[0] & LZ4_HAS_SIZE else 2
    cdef Cursor block = Cursor(descriptor + descriptor_size + 5, frame.end - 4)
    if (
        descriptor[0] & ~LZ4_HAS_SIZE != LZ4_PLAIN_FLAGS
        or descriptor[1] != LZ4_SMALLEST_BLOCKS
        or descriptor[descriptor_size] != descriptor_checksum(descriptor, descriptor_size)
        or block.end - block.at > LZ4_BLOCK_BYTES
        or <int64_t>load_little(block.at - 4, 4) != block.end - block.at
        or load(block.end, 4) != 0
    ):
        return -1
    cdef Py_ssize_t size = inflate_block(block, plain)
    return size if descriptor_size == 2 or load_little(descriptor + 2, 8) == <uint64_t>size else -1
