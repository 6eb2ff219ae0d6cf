/* MD5 (RFC 1321) of a salt followed by a key.
 *
 * One digest is a chain of 64 dependent steps, which leaves most of a processor idle. So short
 * keys are hashed side by side, one in each lane of a vector.
 */
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define MD5_LANES 8
#define MD5_MAX_SALT 16
#define MD5_ONE_BLOCK 55 /* the longest message that leaves room for its padding */

typedef uint32_t md5_vector __attribute__((vector_size(4 * MD5_LANES)));
typedef struct { uint32_t word[4]; } md5_digest;
typedef struct { const uint8_t *data; size_t size; } md5_input;

static const uint32_t MD5_START[4] = {0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476};
static const int MD5_SHIFTS[4][4] = {
    {7, 12, 17, 22}, {5, 9, 14, 20}, {4, 11, 16, 23}, {6, 10, 15, 21},
};
static const uint32_t MD5_SINES[64] = {
    0xd76aa478, 0xe8c7b756, 0x242070db, 0xc1bdceee, 0xf57c0faf, 0x4787c62a, 0xa8304613, 0xfd469501,
    0x698098d8, 0x8b44f7af, 0xffff5bb1, 0x895cd7be, 0x6b901122, 0xfd987193, 0xa679438e, 0x49b40821,
    0xf61e2562, 0xc040b340, 0x265e5a51, 0xe9b6c7aa, 0xd62f105d, 0x02441453, 0xd8a1e681, 0xe7d3fbc8,
    0x21e1cde6, 0xc33707d6, 0xf4d50d87, 0x455a14ed, 0xa9e3e905, 0xfcefa3f8, 0x676f02d9, 0x8d2a4c8a,
    0xfffa3942, 0x8771f681, 0x6d9d6122, 0xfde5380c, 0xa4beea44, 0x4bdecfa9, 0xf6bb4b60, 0xbebfbc70,
    0x289b7ec6, 0xeaa127fa, 0xd4ef3085, 0x04881d05, 0xd9d4d039, 0xe6db99e5, 0x1fa27cf8, 0xc4ac5665,
    0xf4292244, 0x432aff97, 0xab9423a7, 0xfc93a039, 0x655b59c3, 0x8f0ccc92, 0xffeff47d, 0x85845dd1,
    0x6fa87e4f, 0xfe2ce6e0, 0xa3014314, 0x4e0811a1, 0xf7537e82, 0xbd3af235, 0x2ad7d2bb, 0xeb86d391,
};

/* Defines the block function once for plain words and once for vectors of them. */
#define MD5_DEFINE_MIX(name, type)                                          \
    static void name(type state[4], const type block[16]) {                 \
        type a = state[0], b = state[1], c = state[2], d = state[3];        \
        _Pragma("GCC unroll 64") for (int i = 0; i < 64; i++) {             \
            type sum = a + MD5_SINES[i];                                    \
            if (i < 16) sum += block[i] + (d ^ (b & (c ^ d)));              \
            else if (i < 32) sum += block[(5 * i + 1) % 16] + (c ^ (d & (b ^ c))); \
            else if (i < 48) sum += block[(3 * i + 5) % 16] + (b ^ c ^ d);  \
            else sum += block[7 * i % 16] + (c ^ (b | ~d));                 \
            int shift = MD5_SHIFTS[i / 16][i % 4];                          \
            a = d, d = c, c = b;                                            \
            b += (sum << shift) | (sum >> (32 - shift));                    \
        }                                                                   \
        state[0] += a, state[1] += b, state[2] += c, state[3] += d;         \
    }
MD5_DEFINE_MIX(md5_mix, uint32_t)
MD5_DEFINE_MIX(md5_mix_lanes, md5_vector)

static inline uint32_t md5_word(const uint8_t *p) {
    return p[0] | (uint32_t)p[1] << 8 | (uint32_t)p[2] << 16 | (uint32_t)p[3] << 24;
}

static void md5_absorb(md5_digest *digest, uint8_t bytes[64]) {
    uint32_t block[16];
    for (int i = 0; i < 16; i++) block[i] = md5_word(bytes + 4 * i);
    md5_mix(digest->word, block);
    memset(bytes, 0, 64);
}

static void md5_one(md5_input salt, md5_input key, md5_digest *digest) {
    uint8_t bytes[64] = {0};
    uint64_t bits = 8 * (uint64_t)(salt.size + key.size);
    size_t used = salt.size;
    memcpy(digest->word, MD5_START, sizeof MD5_START);
    memcpy(bytes, salt.data, salt.size);
    while (used + key.size >= 64) {
        memcpy(bytes + used, key.data, 64 - used);
        key.data += 64 - used, key.size -= 64 - used, used = 0;
        md5_absorb(digest, bytes);
    }
    memcpy(bytes + used, key.data, key.size);
    bytes[used + key.size] = 0x80;
    if (used + key.size > MD5_ONE_BLOCK) md5_absorb(digest, bytes);
    for (int i = 0; i < 8; i++) bytes[56 + i] = (uint8_t)(bits >> (8 * i));
    md5_absorb(digest, bytes);
}

/* Hashes up to MD5_LANES keys, each of which fits in one block after a salt of whole words. */
static void md5_side_by_side(md5_input salt, const md5_input *keys, int count, md5_digest *digests) {
    uint32_t words[16][MD5_LANES] = {{0}};
    md5_vector state[4], block[16];
    for (size_t i = 0; i < salt.size / 4; i++)
        for (int lane = 0; lane < MD5_LANES; lane++) words[i][lane] = md5_word(salt.data + 4 * i);
    for (int lane = 0; lane < count; lane++) {
        const uint8_t *at = keys[lane].data;
        size_t i = salt.size / 4, left = keys[lane].size;
        uint32_t last = 0x80;
        for (; left >= 4; left -= 4, at += 4) words[i++][lane] = md5_word(at);
        while (left) last = last << 8 | at[--left];
        words[i][lane] = last;
        words[14][lane] = (uint32_t)(8 * (salt.size + keys[lane].size));
    }
    memcpy(block, words, sizeof block);
    for (int i = 0; i < 4; i++) state[i] = (md5_vector){0} + MD5_START[i];
    md5_mix_lanes(state, block);
    for (int lane = 0; lane < count; lane++)
        for (int i = 0; i < 4; i++) digests[lane].word[i] = state[i][lane];
}

static void md5_many(md5_input salt, const md5_input *keys, int count, md5_digest *digests) {
    for (int first = 0; first < count; first += MD5_LANES) {
        int lanes = count - first < MD5_LANES ? count - first : MD5_LANES;
        int worthwhile = lanes > 2 && salt.size % 4 == 0;
        for (int i = first; i < first + lanes; i++)
            worthwhile &= salt.size + keys[i].size <= MD5_ONE_BLOCK;
        if (worthwhile) md5_side_by_side(salt, keys + first, lanes, digests + first);
        else for (int i = first; i < first + lanes; i++) md5_one(salt, keys[i], digests + i);
    }
}
