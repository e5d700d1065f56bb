/* queries.h - a link's private reads under steady, from the choice of a page until its answer.
 *
 * How many there are, and which tables they address, follows from the clock, the class and the time
 * that the gateway was away. Only test reads count towards the cascade's health. */
#pragma once

#include "mixnet/link/bulletins.h"
#include "mixnet/link/sessions.h"
#include "mixnet/link/turns.h"

/* Set the first five fields, and the suite of `bulletins`, in a zeroed struct. */
struct omq_queries {
    const struct omq_mix_link_config *config;
    const struct omq_mix_route *route;
    const struct omq_params *params;
    struct omq_mix_status *status; /* whose counts it keeps */
    struct omq_turns *turns;

    struct omq_bulletins bulletins;
    struct omq_link_sessions sessions;
    struct omq_read_unit last;        /* the counter of the last query under those sessions */
    struct omq_deque pending;         /* oldest first */
    omq_time extra_from, extra_until; /* the rounds between have extra units */
    omq_time answered_at;             /* or else when the connection began */
    unsigned failed_tests;            /* in a row */
    struct omq_buf frame, taken;
};

/* Begins a connection, whose first round and welcome these are. */
void omq_queries_start(struct omq_queries *q, omq_time round, uint64_t edition,
                       struct omq_page_range pages, omq_time now);
unsigned omq_queries_units(const struct omq_queries *q, omq_time round);

enum omq_query_form {
    OMQ_QUERY_READS,
    OMQ_QUERY_STANDS_BY, /* it has random vectors, and will most likely be replaced */
    OMQ_QUERY_ORDERS,    /* it has none */
};

/* Makes a query's frame, which leaves at `at`, and lasts until the next call. */
struct omq_bytes omq_queries_make(struct omq_queries *q, omq_time round, unsigned unit,
                                  enum omq_query_form form, omq_time at);
/* Gives the users each good page. False if the frame is malformed. */
bool omq_queries_take_answer(struct omq_queries *q, struct omq_bytes body, omq_time now);
/* Gives up the reads that are overdue. */
void omq_queries_expire(struct omq_queries *q, omq_time now);
/* Whether answers have come within `patience`, and test reads succeed. */
bool omq_queries_are_healthy(const struct omq_queries *q, omq_time patience, omq_time now);
void omq_queries_free(struct omq_queries *q);
