#include "proxy/passwords/passwords.h"
#include "crypto/random.h"
#include "tests/support/fuzz.h"

/* A table that is accepted is written back unchanged. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct omq_passwords *passwords = omq_passwords_new(omq_rng_system());
    struct omq_buf again = {0};
    if (omq_passwords_read(passwords, OMQ_BYTES(data, size), "input", NULL) == OMQ_OK) {
        omq_passwords_write(passwords, &again);
        OMQ_ASSERT(omq_bytes_equal(omq_buf_view(&again), OMQ_BYTES(data, size)));
    }
    omq_buf_free(&again);
    omq_passwords_free(passwords);
    return 0;
}
