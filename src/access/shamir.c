#include "access/shamir.h"

/* Modulo x^8 + x^4 + x^3 + x + 1, with no table or branch that a secret could steer. */
static uint8_t multiply(uint8_t a, uint8_t b) {
    unsigned product = 0;
    unsigned shifted = a;
    for (unsigned bit = 0; bit < 8; bit++) {
        product ^= shifted & (0U - (((unsigned)b >> bit) & 1U));
        shifted = (shifted << 1) ^ (0x11bU & (0U - (shifted >> 7)));
    }
    return (uint8_t)product;
}

/* a^254, since a^255 is 1. */
static uint8_t invert(uint8_t a) {
    uint8_t result = 1;
    for (unsigned step = 0; step < 7; step++) {
        a = multiply(a, a);
        result = multiply(result, a);
    }
    return result;
}

void omq_shamir_split(struct omq_buf *shares, size_t count, size_t threshold,
                      struct omq_bytes secret, struct omq_rng rng) {
    OMQ_ASSERT(threshold >= 1 && threshold <= count && count <= OMQ_SHAMIR_MAX_SHARES);
    uint8_t coefficients[OMQ_SHAMIR_MAX_SHARES];
    for (size_t i = 0; i < count; i++)
        omq_buf_u8(&shares[i], (uint8_t)(i + 1));
    for (size_t at = 0; at < secret.len; at++) {
        coefficients[0] = secret.data[at];
        omq_rng_fill(rng, coefficients + 1, threshold - 1);
        for (size_t i = 0; i < count; i++) {
            uint8_t y = 0;
            for (size_t degree = threshold; degree-- > 0;)
                y = multiply(y, (uint8_t)(i + 1)) ^ coefficients[degree];
            omq_buf_u8(&shares[i], y);
        }
    }
    omq_wipe(coefficients, sizeof coefficients);
}

enum omq_err omq_shamir_combine(struct omq_buf *secret, const struct omq_bytes *shares,
                                size_t count) {
    bool seen[OMQ_SHAMIR_MAX_SHARES + 1] = {[0] = true};
    if (count == 0 || shares[0].len == 0)
        return OMQ_ERR_MALFORMED;
    for (size_t i = 0; i < count; i++) {
        if (shares[i].len != shares[0].len || seen[shares[i].data[0]])
            return OMQ_ERR_MALFORMED;
        seen[shares[i].data[0]] = true;
    }
    size_t len = shares[0].len - 1;
    uint8_t *out = omq_buf_extend(secret, len);
    for (size_t i = 0; i < count; i++) {
        uint8_t weight = 1;
        for (size_t j = 0; j < count; j++) {
            uint8_t x = shares[j].data[0];
            if (j != i)
                weight = multiply(weight, multiply(x, invert(x ^ shares[i].data[0])));
        }
        for (size_t at = 0; at < len; at++)
            out[at] ^= multiply(weight, shares[i].data[at + 1]);
    }
    return OMQ_OK;
}
