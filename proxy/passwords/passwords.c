#include "proxy/passwords/passwords.h"

#include "base/bucket.h"
#include "base/reader.h"
#include "base/text.h"
#include "crypto/hash.h"

#define FORMAT_VERSION 1
#define SALT_LEN 16
/* A check runs on the loop that paces the links, so it is kept to some milliseconds. The table is
 * stored beside the space keys, which a thief would take first. */
#define ROUNDS 20000

static const struct omq_allowance guesses = {.rate = 5, .burst = 10};

struct user {
    char name[OMQ_PASSWORDS_MAX_LEN + 1];
    uint8_t salt[SALT_LEN];
    uint8_t hash[OMQ_HASH_LEN];
    uint8_t proven[OMQ_HASH_LEN]; /* a quick MAC of the password, once it has been given */
};

struct omq_passwords {
    struct omq_rng rng;
    uint8_t quick_key[OMQ_KEY_LEN];
    struct user *users;
    size_t len;
    struct omq_bucket wrong_guesses;
};

struct omq_passwords *omq_passwords_new(struct omq_rng rng) {
    struct omq_passwords *p = omq_alloc(1, sizeof *p);
    p->rng = rng;
    omq_rng_fill(rng, p->quick_key, sizeof p->quick_key);
    return p;
}

void omq_passwords_free(struct omq_passwords *passwords) {
    if (!passwords)
        return;
    omq_wipe_free(passwords->users, passwords->len * sizeof *passwords->users);
    omq_wipe_free(passwords, sizeof *passwords);
}

bool omq_passwords_required(const struct omq_passwords *passwords) {
    return passwords && passwords->len > 0;
}

static struct user *find(const struct omq_passwords *p, struct omq_bytes name) {
    for (size_t i = 0; i < p->len; i++)
        if (omq_bytes_equal(omq_bytes_of(p->users[i].name), name))
            return &p->users[i];
    return NULL;
}

bool omq_passwords_check(struct omq_passwords *passwords, struct omq_bytes user,
                         struct omq_bytes password, omq_time now) {
    static const struct user nobody;
    if (!omq_passwords_required(passwords) || password.len == 0 ||
        password.len > OMQ_PASSWORDS_MAX_LEN)
        return false;

    /* An unknown name takes the same steps, so that time does not tell which names exist. */
    struct user *found = find(passwords, user);
    const struct user *against = found ? found : &nobody;
    uint8_t quick[OMQ_HASH_LEN], slow[OMQ_HASH_LEN];
    struct omq_bytes salt = OMQ_BYTES(against->salt, SALT_LEN);
    omq_hmac(quick, OMQ_BYTES(passwords->quick_key, OMQ_KEY_LEN), salt, password);

    /* Even the quick check waits, or it would answer guesses at any rate. */
    if (!omq_bucket_has(&passwords->wrong_guesses, guesses, 1, now))
        return false;
    if (found && omq_secret_equal(quick, found->proven, sizeof quick))
        return true;

    omq_stretch(slow, password, salt, ROUNDS);
    if (!omq_secret_equal(slow, against->hash, sizeof slow) || !found) {
        omq_bucket_spend(&passwords->wrong_guesses, guesses, 1, now);
        return false;
    }
    memcpy(found->proven, quick, sizeof quick);
    return true;
}

/* HTTP's Basic scheme ends a name at a colon. */
static bool name_is_valid(struct omq_bytes name) {
    for (size_t i = 0; i < name.len; i++)
        if (name.data[i] <= ' ' || name.data[i] == ':' || name.data[i] == 0x7f)
            return false;
    return name.len > 0 && name.len <= OMQ_PASSWORDS_MAX_LEN && omq_text_is_utf8(name);
}

static struct user *append(struct omq_passwords *p, struct omq_bytes name) {
    p->users = omq_realloc(p->users, p->len + 1, sizeof *p->users);
    struct user *user = &p->users[p->len++];
    *user = (struct user){0};
    memcpy(user->name, name.data, name.len);
    return user;
}

enum omq_err omq_passwords_set(struct omq_passwords *passwords, const char *user,
                               struct omq_bytes password, struct omq_diag *diag) {
    struct omq_bytes name = omq_bytes_of(user);
    if (!name_is_valid(name))
        return OMQ_FAIL(diag, OMQ_ERR_USAGE, "choose another name",
                        "a user name has 1 to %d bytes, and no blank or colon",
                        OMQ_PASSWORDS_MAX_LEN);
    if (password.len == 0 || password.len > OMQ_PASSWORDS_MAX_LEN)
        return OMQ_FAIL(diag, OMQ_ERR_LIMIT, "choose another password",
                        "a password has 1 to %d bytes", OMQ_PASSWORDS_MAX_LEN);
    struct user *found = find(passwords, name);
    if (!found && passwords->len == OMQ_PASSWORDS_MAX_USERS)
        return OMQ_FAIL(diag, OMQ_ERR_LIMIT, "remove one with: onionmq password remove USER",
                        "there are %d users already", OMQ_PASSWORDS_MAX_USERS);
    if (!found)
        found = append(passwords, name);
    omq_rng_fill(passwords->rng, found->salt, SALT_LEN);
    omq_stretch(found->hash, password, OMQ_BYTES(found->salt, SALT_LEN), ROUNDS);
    omq_wipe(found->proven, sizeof found->proven);
    return OMQ_OK;
}

bool omq_passwords_remove(struct omq_passwords *passwords, const char *user) {
    struct user *found = find(passwords, omq_bytes_of(user));
    if (!found)
        return false;
    struct user *last = &passwords->users[--passwords->len];
    memmove(found, found + 1, (size_t)(last - found) * sizeof *found);
    omq_wipe(last, sizeof *last);
    return true;
}

const char *omq_passwords_user(const struct omq_passwords *passwords, size_t index) {
    return index < passwords->len ? passwords->users[index].name : NULL;
}

/* table = version:u8 | count:u16 | count * (name:bytes8 | salt[16] | hash[32]) */
enum omq_err omq_passwords_read(struct omq_passwords *passwords, struct omq_bytes stored,
                                const char *name, struct omq_diag *diag) {
    struct omq_reader r = omq_reader_of(stored);
    uint8_t version = omq_reader_u8(&r);
    if (version > FORMAT_VERSION)
        return OMQ_FAIL(diag, OMQ_ERR_VERSION, "upgrade onionmq, or delete it and set them again",
                        "%s is not in a format that this onionmq knows", name);
    struct omq_passwords read = {0};
    size_t count = omq_reader_u16(&r);
    r.failed |= version != FORMAT_VERSION || count > OMQ_PASSWORDS_MAX_USERS;
    while (read.len < count && !r.failed) {
        struct omq_bytes user_name = omq_reader_bytes8(&r);
        r.failed |= !name_is_valid(user_name);
        if (r.failed)
            break;
        struct user *user = append(&read, user_name);
        omq_reader_copy(&r, user->salt, SALT_LEN);
        omq_reader_copy(&r, user->hash, OMQ_HASH_LEN);
    }
    if (!omq_reader_done(&r)) {
        omq_wipe_free(read.users, read.len * sizeof *read.users);
        return OMQ_FAIL(diag, OMQ_ERR_MALFORMED,
                        "delete it, and run for each user: onionmq password set USER",
                        "%s is damaged", name);
    }
    for (size_t i = 0; i < read.len; i++) {
        const struct user *old = find(passwords, omq_bytes_of(read.users[i].name));
        if (old && omq_secret_equal(old->hash, read.users[i].hash, OMQ_HASH_LEN))
            read.users[i] = *old;
    }
    omq_wipe_free(passwords->users, passwords->len * sizeof *passwords->users);
    passwords->users = read.users;
    passwords->len = read.len;
    return OMQ_OK;
}

void omq_passwords_write(const struct omq_passwords *passwords, struct omq_buf *out) {
    omq_buf_u8(out, FORMAT_VERSION);
    omq_buf_u16(out, (uint16_t)passwords->len);
    for (size_t i = 0; i < passwords->len; i++) {
        omq_buf_bytes8(out, omq_bytes_of(passwords->users[i].name));
        omq_buf_put(out, passwords->users[i].salt, SALT_LEN);
        omq_buf_put(out, passwords->users[i].hash, OMQ_HASH_LEN);
    }
}
