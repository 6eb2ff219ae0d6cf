/* CRC-32C: the processor's instruction where there is one, else eight table look-ups a word. */
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(CRC32C_BY_TABLE) /* for the test of the tables */
#elif defined(__x86_64__)
#include <nmmintrin.h>
#define CRC32C_TARGET __attribute__((target("sse4.2")))
#define CRC32C_IN_HARDWARE() __builtin_cpu_supports("sse4.2")
#define CRC32C_WORD(crc, word) ((uint32_t)_mm_crc32_u64(crc, word))
#define CRC32C_BYTE(crc, byte) _mm_crc32_u8(crc, byte)
#elif defined(__aarch64__) && defined(__ARM_FEATURE_CRC32) && !defined(__AARCH64EB__)
#include <arm_acle.h>
#define CRC32C_TARGET
#define CRC32C_IN_HARDWARE() 1
#define CRC32C_WORD(crc, word) __crc32cd(crc, word)
#define CRC32C_BYTE(crc, byte) __crc32cb(crc, byte)
#endif

/* Row n holds the effect of a byte that is followed by n more. Filled once, on import. */
static uint32_t crc32c_table[8][256];

static void crc32c_prepare(void) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int row = 0; row < 8; row++) {
            for (int bit = 0; bit < 8; bit++) crc = (crc >> 1) ^ (crc & 1 ? 0x82F63B78u : 0);
            crc32c_table[row][byte] = crc;
        }
    }
}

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

#ifdef CRC32C_WORD
CRC32C_TARGET static uint32_t crc32c_by_instruction(uint32_t crc, const uint8_t *data, size_t size) {
    for (; size >= 8; data += 8, size -= 8) {
        uint64_t word;
        memcpy(&word, data, 8);
        crc = CRC32C_WORD(crc, word);
    }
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
