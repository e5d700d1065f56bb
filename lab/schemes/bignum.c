#include "lab/schemes/bignum.h"

#define SPARE_BYTES 16 /* so that reducing leaves no bias to speak of */

void omq_bignum_draw(BIGNUM *out, const BIGNUM *bound, struct omq_rng rng, BN_CTX *ctx) {
    struct omq_buf bytes = {0};
    omq_buf_extend(&bytes, (size_t)BN_num_bytes(bound) + SPARE_BYTES);
    do {
        omq_rng_fill(rng, bytes.data, bytes.len);
        OMQ_ASSERT(BN_bin2bn(bytes.data, (int)bytes.len, out) && BN_nnmod(out, out, bound, ctx));
    } while (BN_is_zero(out));
    omq_buf_free(&bytes);
}
