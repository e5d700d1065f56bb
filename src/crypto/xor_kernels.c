#include "crypto/xor_kernels.h"

/* Sanitizers would make these loops many times slower, and with them every test that runs a mix. */
#if defined(OMQ_SANITIZED) && !defined(__clang__)
#define KERNEL __attribute__((optimize("O2"), no_sanitize("address", "undefined")))
#else
#define KERNEL
#endif

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names, types and attributes */

/* Strips are arrays of vectors of the registers' own width, as GCC keeps wider ones in memory. */
#define LANES(lane) (OMQ_STRIP / sizeof(lane))
#define EACH(lane, i) _Pragma("GCC unroll 8") for (size_t i = 0; i < LANES(lane); i++)

#define DEFINE_KERNELS(set, width, target)                                                         \
    typedef uint64_t set##_lane __attribute__((vector_size(width), aligned(1), may_alias));        \
    DEFINE_ADD(set##_add, set##_lane, target)                                                      \
    DEFINE_FILL(set##_fill, set##_lane, target)                                                    \
    DEFINE_LOOK_UP(set##_look_up, set##_lane, target)                                              \
    static const struct omq_xor_kernels set = {#set, set##_add, set##_fill, set##_look_up}

#define DEFINE_ADD(name, lane, target)                                                             \
    target KERNEL static void name(uint8_t *sum, const uint8_t *const *rows, size_t count,         \
                                   size_t len) {                                                   \
        for (size_t at = 0; at < len; at += OMQ_STRIP) {                                           \
            lane strip[LANES(lane)], *out = (lane *)(sum + at);                                    \
            EACH(lane, i) strip[i] = out[i];                                                       \
            for (size_t r = 0; r < count; r++)                                                     \
                EACH(lane, i) strip[i] ^= ((const lane *)(rows[r] + at))[i];                       \
            EACH(lane, i) out[i] = strip[i];                                                       \
        }                                                                                          \
    }

/* Each row doubles the table. */
#define DEFINE_FILL(name, lane, target)                                                            \
    target KERNEL static void name(uint8_t *table, const uint8_t *const *rows, unsigned bits,      \
                                   size_t offset) {                                                \
        lane *start = (lane *)table, *end = start + LANES(lane);                                   \
        EACH(lane, i) start[i] = (lane){0};                                                        \
        for (unsigned bit = 0; bit < bits; bit++) {                                                \
            lane strip[LANES(lane)];                                                               \
            const lane *row = rows[bit] ? (const lane *)(rows[bit] + offset) : start;              \
            EACH(lane, i) strip[i] = row[i];                                                       \
            for (const lane *from = start, *half = end; from < half; from += LANES(lane)) {        \
                EACH(lane, i) end[i] = from[i] ^ strip[i];                                         \
                end += LANES(lane);                                                                \
            }                                                                                      \
        }                                                                                          \
    }

#define DEFINE_LOOK_UP(name, lane, target)                                                         \
    target KERNEL static void name(uint8_t *sums, const uint64_t *words, size_t count,             \
                                   const struct omq_xor_tables *tables) {                          \
        const struct omq_xor_tables t = *tables;                                                   \
        const size_t size = (size_t)1 << t.bits;                                                   \
        for (size_t v = 0; v < count; v++) {                                                       \
            lane strip[LANES(lane)], *sum = (lane *)(sums + v * OMQ_STRIP);                        \
            const uint8_t *table = t.strips;                                                       \
            const uint64_t word = words[v];                                                        \
            EACH(lane, i) strip[i] = sum[i];                                                       \
            for (size_t n = 0; n < t.count; n++, table += size * OMQ_STRIP) {                      \
                const uint8_t *entry = table + (word >> t.shifts[n] & (size - 1)) * OMQ_STRIP;     \
                EACH(lane, i) strip[i] ^= ((const lane *)entry)[i];                                \
            }                                                                                      \
            EACH(lane, i) sum[i] = strip[i];                                                       \
        }                                                                                          \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

/* This is SSE2 on x86-64 and NEON on AArch64, which every such processor has. */
DEFINE_KERNELS(baseline, 16, );
#ifdef __x86_64__
DEFINE_KERNELS(avx2, 32, __attribute__((target("avx2,bmi2"))));
DEFINE_KERNELS(avx512, 64, __attribute__((target("avx512f,bmi2"))));
#endif

const struct omq_xor_kernels *omq_xor_kernels_at(size_t index) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("bmi2") && index-- == 0)
        return &avx512;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") && index-- == 0)
        return &avx2;
#endif
    return index == 0 ? &baseline : NULL;
}

KERNEL void omq_xor_prefetch(const uint8_t *const *rows, size_t count, size_t offset) {
    for (size_t r = 0; r < count; r++) {
        if (rows[r]) {
            __builtin_prefetch(rows[r] + offset, 0, 2);
            __builtin_prefetch(rows[r] + offset + OMQ_STRIP / 2, 0, 2);
            __builtin_prefetch(rows[r] + offset + OMQ_STRIP - 1, 0, 2);
        }
    }
}
