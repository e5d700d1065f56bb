/* spaces.h - what the tests of spaces and access control share. */
#ifndef OMQ_TESTS_SUPPORT_SPACES_H
#define OMQ_TESTS_SUPPORT_SPACES_H

#include "space/seal.h"
#include "space/selector.h"
#include "tests/support/unit.h"

/* One seeded stream for the whole program. */
struct omq_rng test_space_rng(void);
/* A space in mix mode. `schema` may be NULL. */
struct omq_space *test_space_new(bool guarded, const char *schema);
/* Another member, by invite. */
struct omq_space *test_space_join(const struct omq_space *host);

struct omq_message test_message(const char *topic, const char *payload);
/* Each replaces what `out` holds. The event is what a matcher would pass on. */
enum omq_err test_seal_event(struct omq_buf *out, struct omq_space *space,
                             struct omq_message message);
enum omq_err test_query(struct omq_buf *out, const struct omq_space *space, const char *filter);
bool test_query_matches(const struct omq_buf *query, const struct omq_buf *event);
enum omq_err test_open(struct omq_space *space, const struct omq_buf *event);

#endif
