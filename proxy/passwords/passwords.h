/* passwords.h - the gateway's local users, for a shared machine or a listener beyond loopback.
 * An app that the gateway does not trust must give a name and password: to SOCKS, or else to MQTT
 * or HTTP. The table is changed in place on reload, so keep the pointer. */
#pragma once

#include "base/buf.h"
#include "base/rng.h"
#include "base/time.h"

#define OMQ_PASSWORDS_MAX_USERS 1024
#define OMQ_PASSWORDS_MAX_LEN 255 /* of a name or a password: the most that SOCKS5 carries */

struct omq_passwords;

/* An empty table. */
struct omq_passwords *omq_passwords_new(struct omq_rng rng) OMQ_NONNULL;
void omq_passwords_free(struct omq_passwords *passwords);

/* True if any user is set. NULL is an empty table, here and in omq_passwords_check. */
bool omq_passwords_required(const struct omq_passwords *passwords);
/* True if this is the user's password, so never for an empty table. Pass empty bytes
 * for what the app left out. A password that was right before is checked quickly; others take a
 * slow hash. Past five wrong ones a second all are refused unchecked, so that guesses can neither
 * run fast nor stall a link. */
bool omq_passwords_check(struct omq_passwords *passwords, struct omq_bytes user,
                         struct omq_bytes password, omq_time now);

/* Adds a user, or changes the password. */
OMQ_MUST_USE enum omq_err omq_passwords_set(struct omq_passwords *passwords, const char *user,
                                            struct omq_bytes password, struct omq_diag *diag);
/* False if there is no such user. */
bool omq_passwords_remove(struct omq_passwords *passwords, const char *user);
/* The name of a user, or NULL past the last. */
const char *omq_passwords_user(const struct omq_passwords *passwords, size_t index);

/* Replaces the users with those of a stored table, which errors call `name`; or changes nothing. */
OMQ_MUST_USE enum omq_err omq_passwords_read(struct omq_passwords *passwords,
                                             struct omq_bytes stored, const char *name,
                                             struct omq_diag *diag);
void omq_passwords_write(const struct omq_passwords *passwords, struct omq_buf *out);
