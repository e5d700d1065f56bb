#include "space/keys.h"
#include "space/note.h"
#include "tests/support/fuzz.h"
#include "tests/support/spaces.h"

/* The input stands for each part that a member controls: a note, a path and a whole event. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static struct omq_space *space;
    if (!space)
        space = test_space_new(true, NULL);
    struct omq_bytes input = OMQ_BYTES(data, size);
    struct omq_message message = test_message("a", "");
    struct omq_branch branch = {0};
    struct omq_buf storage = {0};
    if (omq_note_read(&message, &storage, space, input) == OMQ_OK)
        OMQ_ASSERT(omq_message_check(&message, NULL) == OMQ_OK);
    if (omq_branch_follow(&branch, omq_space_newest(space), input) == OMQ_OK)
        OMQ_ASSERT(omq_bytes_equal(omq_buf_view(&branch.path), input));
    OMQ_ASSERT(omq_space_open(&message, &storage, space, input) != OMQ_OK);
    omq_branch_free(&branch);
    omq_buf_free(&storage);
    return 0;
}
