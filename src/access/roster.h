/* roster.h - the members that an owner knows of besides its ledger, so that a rotation record can
 * have a box for each of them. Times are in seconds.
 *
 *   delegates = (member | credentials:bytes32)*    the certificates of others that each presented
 *   grouped   = member*                            who has been in a group since the last record
 *
 * Being listed gives no right: each chain is checked against the ledger whenever it is used. */
#pragma once

#include "access/rights.h"

#define OMQ_ROSTER_MAX_DELEGATES 1024
#define OMQ_ROSTER_MAX_BYTES (3 * OMQ_MIB)
#define OMQ_ROSTER_MAX_CHAIN (64 * OMQ_KIB)

/* The views point into the list. */
struct omq_delegate {
    struct omq_principal member;
    struct omq_bytes chain, whole;
};

struct omq_verdict {
    enum { OMQ_GRANTED, OMQ_EXPIRED, OMQ_REVOKED, OMQ_NOT_GRANTED } outcome;
    struct omq_rights rights;
    uint64_t next_expiry; /* among the certificates that earned them */
};

/* What the owner's ledger and a chain come to. The chain's signatures are taken as checked, and the
 * rights point into both. Without any, the diag says why. */
void omq_roster_judge(struct omq_verdict *out, const struct omq_ledger *ledger,
                      const struct omq_principal *member, struct omq_bytes chain, uint64_t now,
                      struct omq_diag *diag);
/* Judges every key that the ledger or the roster names, once each and the ledger's grantees first.
 * Only a delegate has a chain, and a `next_expiry`. */
void omq_roster_each(const struct omq_space *space, uint64_t now,
                     void (*each)(void *ctx, const struct omq_delegate *who,
                                  const struct omq_verdict *verdict),
                     void *ctx);

/* Consumes one entry of a list of delegates. False at its end. */
bool omq_roster_next(struct omq_reader *r, struct omq_delegate *out);
bool omq_roster_is_valid(struct omq_bytes delegates);
/* Adds a checked chain to what is kept for a member, so that a replay of an older one takes nothing
 * away. False if that changes nothing, or there is no room. */
bool omq_roster_remember(struct omq_space *space, const struct omq_principal *member,
                         struct omq_bytes chain, uint64_t now);
/* Adds the keys that are in the owner's groups now. False if all were listed. */
bool omq_roster_note_groups(struct omq_space *space);
/* Call after making a record. Forgets who has left a group, and if the list of delegates is over
 * half full, those without rights. Returns the next expiry of a delegate's grant. */
uint64_t omq_roster_prune(struct omq_space *space, uint64_t now);
