/* roster.h - the members that a gateway runs, kept in step with the spaces on disk. */
#ifndef OMQ_PROXY_GATEWAY_ROSTER_H
#define OMQ_PROXY_GATEWAY_ROSTER_H

#include "proxy/gateway/member.h"

struct omq_roster {
    const struct omq_surroundings *around;
    /* Called before omq_roster_follow stops a member. */
    void (*leaving)(void *ctx, struct omq_member *m);
    void *ctx;
    struct omq_member *members; /* sorted by alias */
};

/* Starts, stops and configures members. One that stays keeps its link and its apps. A failure
 * does not hold up the other spaces; the first is returned. */
OMQ_MUST_USE enum omq_err omq_roster_follow(struct omq_roster *roster, struct omq_diag *diag);
void omq_roster_stop(struct omq_roster *roster);

struct omq_member *omq_roster_find(const struct omq_roster *roster, const char *alias);
/* Whether a lower-case host name has the form ALIAS.omq.alt, joined or not. */
bool omq_roster_is_alias_host(const char *host);
/* The member with this lower-case host name; or NULL, and `why` is fit for the log. */
struct omq_member *omq_roster_route(const struct omq_roster *roster, const char *host,
                                    struct omq_diag *why);
/* True while some outbox holds events that its network could take. */
bool omq_roster_is_sending(const struct omq_roster *roster);

#endif
