/* bignum.h - OpenSSL's large integers, from the lab's generator. */
#pragma once

#include <openssl/bn.h>

#include "base/buf.h"
#include "base/rng.h"

/* Sets `out` to a number from 1 to below `bound`. */
void omq_bignum_draw(BIGNUM *out, const BIGNUM *bound, struct omq_rng rng, BN_CTX *ctx);
