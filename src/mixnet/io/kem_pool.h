/* kem_pool.h - makes a busy gateway's key exchanges ahead of need, on worker threads.
 * A KEM ciphertext depends only on the hop's public key, so the mix client stays synchronous: it
 * takes one from stock if there is one, and otherwise makes its own. An idle gateway starts no
 * thread. */
#pragma once

#include "crypto/suite.h"

struct event_base;
struct omq_kem_pool;

struct omq_kem_pool *omq_kem_pool_new(struct event_base *base);
void omq_kem_pool_free(struct omq_kem_pool *c); /* wipes; accepts NULL */

/* The standard suite, drawing on the stock. Use it only on the event loop. */
const struct omq_suite *omq_kem_pool_suite(struct omq_kem_pool *c);
/* How many KEM ciphertexts have come from the workers. */
uint64_t omq_kem_pool_used(const struct omq_kem_pool *c);
