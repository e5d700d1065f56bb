#include "access/rekey/keyring.h"
#include "tests/support/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct omq_space *space = omq_alloc(1, sizeof *space);
    struct omq_keyring keyring;
    struct omq_buf again = {0};
    if (size > OMQ_ID_LEN)
        memcpy(space->id, data + 1, OMQ_ID_LEN);
    if (omq_keyring_read(&keyring, space, OMQ_BYTES(data, size), "input", NULL) == OMQ_OK) {
        omq_keyring_write(&again, &keyring, space);
        OMQ_ASSERT(omq_keyring_read(&keyring, space, omq_buf_view(&again), "output", NULL) ==
                   OMQ_OK);
    }
    omq_buf_free(&again);
    omq_space_free(space);
    return 0;
}
