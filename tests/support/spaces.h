/* spaces.h - what the tests of spaces and access control share. */
#pragma once

#include "access/grant.h"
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

#define TEST_GRANT_TIME ((uint64_t)1800000000)

char *test_key_line(const uint8_t identity[static OMQ_KEY_LEN]); /* free it */
/* A new member, who may delegate, by a grant made at TEST_GRANT_TIME. */
struct omq_space *test_grant(struct omq_space *issuer, const char *filter, bool writes,
                             uint64_t until);
struct omq_space *test_grant_to(struct omq_space *issuer, const uint8_t *identity,
                                const char *filter, bool writes, uint64_t until);
void test_revoke(struct omq_space *owner, const struct omq_space *member);
/* What a rotation record comes to for a member. */
enum omq_err test_take(struct omq_space *member, const struct omq_buf *record);
/* The list ends with NULL. */
void test_spaces_free(struct omq_space **spaces);
