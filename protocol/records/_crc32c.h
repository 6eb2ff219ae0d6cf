/* CRC-32C: the processor's instruction where there is one, else eight table look-ups a word. */
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(CRC32C_BY_TABLE) /* for the test of the tables */
#elif defined(__x86_64__)
#include <nmmintrin.h>
#define CRC32C_TARGET __attribute__((target("sse4.2")))
#define CRC32C_IN_HARDWARE() __builtin_cpu_supports("sse4.2")
#define CRC32C_WORD(crc, word) _mm_crc32_u64(crc, word)
#define CRC32C_BYTE(crc, byte) _mm_crc32_u8(crc, byte)
#elif defined(__aarch64__) && defined(__ARM_FEATURE_CRC32) && !defined(__AARCH64EB__)
#include <arm_acle.h>
#define CRC32C_TARGET
#define CRC32C_IN_HARDWARE() 1
#define CRC32C_WORD(crc, word) __crc32cd(crc, word)
#define CRC32C_BYTE(crc, byte) __crc32cb(crc, byte)
#endif

/* The instruction takes three cycles, and one can start in each, so three lanes run side by side. */
#define CRC32C_LANE_BYTES 512

/* Both are filled once, on import. Row n holds the effect of a byte that is followed by n more. */
static uint32_t crc32c_table[8][256];
/* Row n holds what a CRC's nth four bits come to after a lane of zeros. */
static uint32_t crc32c_lane_table[8][16];

static uint32_t crc32c_by_table(uint32_t crc, const uint8_t *data, size_t size) {
    for (; size >= 8; data += 8, size -= 8) {
        uint32_t next = 0;
        for (int i = 0; i < 4; i++) {
            next ^= crc32c_table[7 - i][data[i] ^ (uint8_t)(crc >> (8 * i))];
            next ^= crc32c_table[3 - i][data[4 + i]];
        }
        crc = next;
    }
    for (; size; size--) crc = (crc >> 8) ^ crc32c_table[0][(uint8_t)crc ^ *data++];
    return crc;
}

static void crc32c_prepare(void) {
    static const uint8_t zeros[CRC32C_LANE_BYTES];
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int row = 0; row < 8; row++) {
            for (int bit = 0; bit < 8; bit++) crc = (crc >> 1) ^ (crc & 1 ? 0x82F63B78u : 0);
            crc32c_table[row][byte] = crc;
        }
    }
    for (int row = 0; row < 8; row++)
        for (uint32_t bits = 0; bits < 16; bits++)
            crc32c_lane_table[row][bits] = crc32c_by_table(bits << 4 * row, zeros, sizeof zeros);
}

#ifdef CRC32C_WORD
static inline uint64_t crc32c_word_at(const uint8_t *data) {
    uint64_t word;
    memcpy(&word, data, 8);
    return word;
}

static inline uint32_t crc32c_past_lane(uint32_t crc) {
    uint32_t moved = 0;
    for (int row = 0; row < 8; row++) moved ^= crc32c_lane_table[row][crc >> 4 * row & 15];
    return moved;
}

CRC32C_TARGET static uint32_t crc32c_by_instruction(uint32_t crc, const uint8_t *data, size_t size) {
    const size_t lane = CRC32C_LANE_BYTES;
    for (; size >= 3 * lane; data += 3 * lane, size -= 3 * lane) {
        uint64_t first = crc, second = 0, third = 0;
        for (const uint8_t *at = data; at < data + lane; at += 8) {
            first = CRC32C_WORD(first, crc32c_word_at(at));
            second = CRC32C_WORD(second, crc32c_word_at(at + lane));
            third = CRC32C_WORD(third, crc32c_word_at(at + 2 * lane));
        }
        crc = crc32c_past_lane(crc32c_past_lane(first) ^ second) ^ third;
    }
    for (; size >= 8; data += 8, size -= 8) crc = CRC32C_WORD(crc, crc32c_word_at(data));
    for (; size; size--) crc = CRC32C_BYTE(crc, *data++);
    return crc;
}
#endif

static uint32_t crc32c(const uint8_t *data, size_t size) {
#ifdef CRC32C_WORD
    if (CRC32C_IN_HARDWARE()) return ~crc32c_by_instruction(0xFFFFFFFFu, data, size);
#endif
    return ~crc32c_by_table(0xFFFFFFFFu, data, size);
}

/* The size from which fastcrc, with its wider instructions, makes up for the cost of its call. */
static size_t crc32c_worth_a_library(void) {
#ifdef CRC32C_WORD
    if (CRC32C_IN_HARDWARE()) return 32768;
#endif
    return 512;
}
