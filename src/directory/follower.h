/* follower.h - keeps a network's directory document fresh, for gateways and servers alike.
 * It fetches at the start and then once an epoch, at a random time, each time on a fresh circuit;
 * and sooner, with back-off, while it has no document or one without a cascade whose keys are
 * usable. On a private network it also authorises the transport for the directory and the nodes. */
#ifndef OMQ_DIRECTORY_FOLLOWER_H
#define OMQ_DIRECTORY_FOLLOWER_H

#include "directory/address.h"
#include "directory/directory.h"
#include "net/transport.h"

/* Everything is copied. */
struct omq_follower_config {
    const struct omq_address *address;
    const char *cache; /* the file that keeps the document between runs */
    /* A newer document, or the cached one soon after the start. The one before it stays valid until
     * this returns. It must not free the follower. */
    void (*changed)(void *ctx, const struct omq_directory *directory);
    void *ctx;
};

struct omq_follower;

struct omq_follower *omq_follower_new(struct omq_transport *t,
                                      const struct omq_follower_config *config);
void omq_follower_free(struct omq_follower *f); /* accepts NULL */

/* The document last given to `changed`, or NULL. */
const struct omq_directory *omq_follower_directory(const struct omq_follower *f);
/* Whether some cascade will work until the end of the next epoch, by when all have fetched again.
 */
bool omq_follower_can_use(const struct omq_directory *directory, omq_time now);
/* The same, of that document and the present time. */
bool omq_follower_is_usable(const struct omq_follower *f);
/* Why the last fetch failed or has yet to be made, or NULL if it succeeded. */
const struct omq_diag *omq_follower_problem(const struct omq_follower *f);
/* Fetches soon, but after the first few times at most once a second. For servers, as after
 * uploading keys; a gateway's fetches must not depend on what it alone sees. */
void omq_follower_refresh(struct omq_follower *f);
/* The document may list keys that a node has lost. Fetches once more, after a random time from half
 * of to all of `within`, unless such a fetch is waiting already. */
void omq_follower_suspect(struct omq_follower *f, omq_time within);
/* The document works after all: calls that fetch off. */
void omq_follower_trust(struct omq_follower *f);

#endif
