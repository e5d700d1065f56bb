#include "crypto/random.h"

#include <openssl/rand.h>

#include "crypto/context.h"

static void fill(void *ctx, uint8_t *out, size_t len) {
    (void)ctx;
    OMQ_MUST(RAND_priv_bytes_ex(NULL, out, len, 0));
}

struct omq_rng omq_rng_system(void) {
    return (struct omq_rng){.fill = fill};
}
