// Normalized UTF-8 to MinHash signatures. Each kernel is one independent thread for each item, so
// that the same file compiles as plain C++ and can be tested on a machine with no GPU.
typedef unsigned char u8;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

#ifdef __CUDACC__
#define KERNEL extern "C" __global__ void
#define FOR_EACH(i, count) for (i64 i = blockIdx.x * (i64)blockDim.x + threadIdx.x, once = 1; once && i < count; once = 0)
#else
#define KERNEL extern "C" void
#define FOR_EACH(i, count) for (i64 i = 0; i < count; i++)
#define __device__ static inline
#define __constant__ static const
static u64 __umul64hi(u64 a, u64 b) { return (unsigned __int128)a * b >> 64; }
static void atomicMin(u32* at, u32 value) { if (value < *at) *at = value; }
#endif

// XXH3-64 with seed 0. The constants are those of the xxHash specification.
__constant__ u8 SECRET[192] = {SECRET_BYTES};
const u64 P1 = 0x9E3779B185EBCA87, P2 = 0xC2B2AE3D27D4EB4F, P3 = 0x165667B19E3779F9;
const u64 P4 = 0x85EBCA77C2B2AE63, P5 = 0x27D4EB2F165667C5;
const u64 Q1 = 0x9E3779B1, Q2 = 0x85EBCA77, Q3 = 0xC2B2AE3D;

__device__ u64 read32(const u8* p) { return p[0] | p[1] << 8 | p[2] << 16 | (u32)p[3] << 24; }
__device__ u64 read64(const u8* p) { return read32(p) | read32(p + 4) << 32; }
__device__ u64 rotated(u64 x, int by) { return x << by | x >> (64 - by); }
__device__ u64 folded(u64 a, u64 b) { return a * b ^ __umul64hi(a, b); }
__device__ u64 mix(const u8* p, int key) {
    return folded(read64(p) ^ read64(SECRET + key), read64(p + 8) ^ read64(SECRET + key + 8));
}
__device__ u64 avalanche(u64 h) { h = (h ^ h >> 37) * 0x165667919E3779F9; return h ^ h >> 32; }

__device__ u64 hash_short(const u8* p, u64 n) {
    if (n > 8) {
        u64 low = read64(p) ^ read64(SECRET + 24) ^ read64(SECRET + 32), swapped = 0;
        u64 high = read64(p + n - 8) ^ read64(SECRET + 40) ^ read64(SECRET + 48);
        for (int i = 0; i < 8; i++) swapped = swapped << 8 | (low >> 8 * i & 255);
        return avalanche(n + swapped + high + folded(low, high));
    }
    if (n > 3) {
        u64 h = (read32(p + n - 4) | read32(p) << 32) ^ read64(SECRET + 8) ^ read64(SECRET + 16);
        h = (h ^ rotated(h, 49) ^ rotated(h, 24)) * 0x9FB21C651E98DF25;
        h = (h ^ ((h >> 35) + n)) * 0x9FB21C651E98DF25;
        return h ^ h >> 28;
    }
    u64 h = (p[0] << 16 | (u64)p[n >> 1] << 24 | p[n - 1] | n << 8) ^ read32(SECRET) ^ read32(SECRET + 4);
    h = (h ^ h >> 33) * P2;
    h = (h ^ h >> 29) * P3;
    return h ^ h >> 32;
}

__device__ void add_stripe(u64* sums, const u8* p, int key) {
    for (int i = 0; i < 8; i++) {
        u64 data = read64(p + 8 * i), keyed = data ^ read64(SECRET + key + 8 * i);
        sums[i ^ 1] += data;
        sums[i] += (keyed & 0xFFFFFFFF) * (keyed >> 32);
    }
}

__device__ u64 xxh3(const u8* p, u64 n) {  // n is 1 or more
    if (n <= 16) return hash_short(p, n);
    u64 h = n * P1;
    if (n <= 128) {
        for (int i = 0; i < (n + 31) / 32; i++) h += mix(p + 16 * i, 32 * i) + mix(p + n - 16 * i - 16, 32 * i + 16);
    } else if (n <= 240) {
        for (int i = 0; i < 8; i++) h += mix(p + 16 * i, 16 * i);
        h = avalanche(h);
        for (int i = 8; i < n / 16; i++) h += mix(p + 16 * i, 16 * i - 125);
        h += mix(p + n - 16, 119);
    } else {
        u64 sums[8] = {Q3, P1, P2, P3, P4, Q2, P5, Q1};
        for (u64 stripe = 0; stripe < (n - 1) / 64; stripe++) {
            add_stripe(sums, p + 64 * stripe, 8 * (stripe & 15));
            if ((stripe & 15) == 15)
                for (int i = 0; i < 8; i++) sums[i] = (sums[i] ^ sums[i] >> 47 ^ read64(SECRET + 128 + 8 * i)) * Q1;
        }
        add_stripe(sums, p + n - 64, 121);
        for (int i = 0; i < 4; i++)
            h += folded(sums[2 * i] ^ read64(SECRET + 11 + 16 * i), sums[2 * i + 1] ^ read64(SECRET + 19 + 16 * i));
    }
    return avalanche(h);
}

enum { WORDS, SPACED, CHARACTERS };  // the rules of text/tokenizing.py
enum { WORD = 1, UNSPACED = 2 };     // the properties of text/unicode.py

__device__ int kind_at(const u8* text, i64 at, const u8* properties, i64 rule) {
    if (rule != WORDS) return rule == CHARACTERS ? UNSPACED : text[at] == ' ' ? 0 : WORD;
    while ((text[at] & 0xC0) == 0x80) at--;
    u32 point = text[at];
    int more = (point >= 0xC0) + (point >= 0xE0) + (point >= 0xF0);
    if (more) point &= 0x3F >> more;
    for (int i = 1; i <= more; i++) point = point << 6 | (text[at + i] & 63);
    return properties[point] & (WORD | UNSPACED);
}

// For each byte: in the low half, the bytes that it adds to the joined tokens; in the high half,
// whether it begins a token. One running sum then places both.
KERNEL mark(i64 size, const u8* text, const u8* begins_text, const u8* properties, i64 rule, i64* steps) {
    FOR_EACH(at, size) {
        int kind = kind_at(text, at, properties, rule);
        i64 begins = kind && (text[at] & 0xC0) != 0x80 &&
                     (kind == UNSPACED || begins_text[at] || kind_at(text, at - 1, properties, rule) != WORD);
        steps[at + 1] = (kind != 0) + (begins && rule != CHARACTERS) + (begins << 32);
    }
}

KERNEL join(i64 size, const u8* text, const i64* sums, u8* joined, u32* tokens) {
    FOR_EACH(at, size) {
        u32 from = sums[at], to = sums[at + 1];
        if (to - from == 2) joined[from] = ' ';
        if (to > from) joined[to - 1] = text[at];
        if (sums[at + 1] >> 32 > sums[at] >> 32) tokens[sums[at] >> 32] = to - 1;
    }
}

__device__ i64 owner_of(i64 item, const i64* firsts, i64 texts) {
    i64 low = 0, high = texts;
    while (high - low > 1) (firsts[(low + high) / 2] <= item ? low : high) = (low + high) / 2;
    return low;
}

KERNEL hash_windows(i64 count, i64 texts, const i64* first_windows, const i64* first_tokens, const u32* tokens,
                    const u8* joined, const u8* text, const i64* bounds, i64 width, i64 gap, u64* hashes) {
    FOR_EACH(window, count) {
        i64 own = owner_of(window, first_windows, texts), token = first_tokens[own] + window - first_windows[own];
        bool is_short = first_tokens[own + 1] - first_tokens[own] < width;
        hashes[window] = is_short ? xxh3(text + bounds[own], bounds[own + 1] - bounds[own])
                                  : xxh3(joined + tokens[token], tokens[token + width] - gap - tokens[token]);
    }
}

// An item is one minimum over one piece of a text's windows, so a long text spreads over the card.
KERNEL take_minima(i64 count, i64 texts, const i64* first_pieces, const i64* first_windows, const u32* halves,
                   i64 piece_size, i64 num_hashes, const u32* a, const u32* b, u32* signatures) {
    FOR_EACH(item, count) {
        i64 piece = item / num_hashes, i = item % num_hashes, own = owner_of(piece, first_pieces, texts);
        i64 from = first_windows[own] + (piece - first_pieces[own]) * piece_size, left = first_windows[own + 1] - from;
        const u32* x = halves + 2 * from + (i & 1);
        u32 least = 0xFFFFFFFF, times = a[i], plus = b[i];
        for (int j = 0, end = left < piece_size ? left : piece_size; j < end; j++) {
            u32 value = times * x[2 * j] + plus;
            least = value < least ? value : least;
        }
        atomicMin(signatures + own * num_hashes + i, least);
    }
}
