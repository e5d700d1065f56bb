#include "crypto/kem.h"

#include <openssl/err.h>

#include "crypto/context.h"

struct omq_kem_key {
    EVP_PKEY_CTX *ctx;
    uint8_t public_key[OMQ_KEM_LEN];
};

struct omq_kem_key *omq_kem_key_new(const uint8_t secret[static OMQ_KEM_LEN]) {
    struct omq_kem_key *key = omq_alloc(1, sizeof *key);
    size_t len = OMQ_KEM_LEN;
    EVP_PKEY *pair = EVP_PKEY_new_raw_private_key(EVP_PKEY_X25519, NULL, secret, OMQ_KEM_LEN);
    OMQ_MUST(pair && EVP_PKEY_get_raw_public_key(pair, key->public_key, &len));
    key->ctx = EVP_PKEY_CTX_new(pair, NULL);
    OMQ_MUST(key->ctx && EVP_PKEY_derive_init(key->ctx) > 0);
    EVP_PKEY_free(pair);
    return key;
}

void omq_kem_key_free(struct omq_kem_key *key) {
    if (key)
        EVP_PKEY_CTX_free(key->ctx);
    free(key);
}

void omq_kem_public(uint8_t public_key[static OMQ_KEM_LEN],
                    const uint8_t secret[static OMQ_KEM_LEN]) {
    struct omq_kem_key *key = omq_kem_key_new(secret);
    memcpy(public_key, key->public_key, OMQ_KEM_LEN);
    omq_kem_key_free(key);
}

static enum omq_err agree(uint8_t *shared, struct omq_kem_key *ours, const uint8_t *theirs,
                          const uint8_t *ciphertext, const uint8_t *recipient) {
    struct omq_crypto_context *c = omq_crypto_context();
    uint8_t point[OMQ_KEM_LEN];
    size_t len = sizeof point;
    if (!c->peer)
        c->peer = EVP_PKEY_new_raw_public_key(EVP_PKEY_X25519, NULL, theirs, OMQ_KEM_LEN);
    OMQ_MUST(c->peer && EVP_PKEY_set1_encoded_public_key(c->peer, theirs, OMQ_KEM_LEN) > 0);
    OMQ_MUST(EVP_PKEY_derive_set_peer_ex(ours->ctx, c->peer, 0));
    /* OpenSSL refuses an all-zero result. */
    if (EVP_PKEY_derive(ours->ctx, point, &len) <= 0) {
        ERR_clear_error();
        return OMQ_ERR_AUTH;
    }
    omq_hmac(shared, OMQ_BYTES(point, len), OMQ_BYTES(ciphertext, OMQ_KEM_LEN),
             OMQ_BYTES(recipient, OMQ_KEM_LEN));
    omq_wipe(point, sizeof point);
    return OMQ_OK;
}

enum omq_err omq_kem_encaps(uint8_t shared[static OMQ_KEY_LEN],
                            uint8_t ciphertext[static OMQ_KEM_CIPHERTEXT_LEN],
                            const uint8_t public_key[static OMQ_KEM_LEN], struct omq_rng rng) {
    uint8_t secret[OMQ_KEM_LEN];
    omq_rng_fill(rng, secret, sizeof secret);
    struct omq_kem_key *fresh = omq_kem_key_new(secret);
    omq_wipe(secret, sizeof secret);
    memcpy(ciphertext, fresh->public_key, OMQ_KEM_LEN);
    enum omq_err err = agree(shared, fresh, public_key, ciphertext, public_key);
    omq_kem_key_free(fresh);
    return err;
}

enum omq_err omq_kem_decaps(uint8_t shared[static OMQ_KEY_LEN], struct omq_kem_key *key,
                            const uint8_t ciphertext[static OMQ_KEM_CIPHERTEXT_LEN]) {
    return agree(shared, key, ciphertext, ciphertext, key->public_key);
}
