#include "access/move.h"
#include "access/replica.h"
#include "access/roster.h"
#include "access/rotation.h"
#include "space/retained.h"
#include "tests/support/fuzz.h"
#include "tests/support/spaces.h"

static void as_submission(struct omq_space *owner, struct omq_bytes input) {
    struct omq_attempt attempts[OMQ_EVENT_MAX_ATTEMPTS];
    struct omq_event event, stored;
    if (omq_event_parse_submission(&event, input) != OMQ_OK &&
        omq_event_parse(&event, input) != OMQ_OK)
        return;
    OMQ_ASSERT(omq_event_read_attempts(attempts, input) <= OMQ_EVENT_MAX_ATTEMPTS);
    OMQ_ASSERT(omq_event_parse(&stored, event.whole) == OMQ_OK);
    OMQ_ASSERT(omq_bytes_equal(omq_event_sealed(&stored), omq_event_sealed(&event)));
    OMQ_ASSERT(!omq_move_is_own(owner, &event) && omq_space_may_move(owner, &event, &event));
}

static void as_part(struct omq_space *owner, struct omq_bytes input) {
    struct omq_buf parts = {0};
    struct omq_ledger ledger = {0};
    struct omq_replica_head head;
    omq_buf_bytes32(&parts, input);
    if (omq_replica_merge(owner, omq_buf_view(&parts), TEST_GRANT_TIME, NULL) == OMQ_OK)
        OMQ_ASSERT(omq_ledger_of(&ledger, owner, NULL) == OMQ_OK);
    OMQ_ASSERT(!omq_replica_read_head(&head, owner, input));
    omq_ledger_free(&ledger);
    omq_buf_free(&owner->credentials);
    omq_buf_free(&parts);
}

static void as_delegates(struct omq_space *owner, struct omq_bytes input) {
    struct omq_reader r = omq_reader_of(input);
    if (!omq_roster_is_valid(input))
        return;
    for (struct omq_delegate delegate; omq_roster_next(&r, &delegate);)
        omq_roster_remember(owner, &delegate.member, delegate.chain, TEST_GRANT_TIME);
    OMQ_ASSERT(omq_roster_prune(owner, TEST_GRANT_TIME) > TEST_GRANT_TIME);
    OMQ_ASSERT(omq_roster_is_valid(omq_buf_view(&owner->delegates)));
    omq_buf_free(&owner->delegates);
}

/* The input stands for each thing that a rotation sends: a submission in any form, a part of the
 * owner's replica, and a record. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static struct omq_space *owner;
    if (!owner)
        owner = test_space_new(true, NULL);
    struct omq_bytes input = OMQ_BYTES(data, size);
    as_submission(owner, input);
    as_part(owner, input);
    as_delegates(owner, input);
    OMQ_ASSERT(omq_rotation_generation(input) != 0 || omq_rotation_previous(input) == 0);
    return 0;
}
