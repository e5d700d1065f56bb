#include "crypto/cipher.h"

#include <limits.h>

#include "crypto/context.h"

static const uint8_t zero_nonce[16];

/* With `out` NULL, the bytes are bound but not encrypted. */
static void update(EVP_CIPHER_CTX *ctx, uint8_t *out, struct omq_bytes in) {
    int written;
    OMQ_ASSERT(in.len <= INT_MAX);
    if (in.len > 0)
        OMQ_MUST(EVP_CipherUpdate(ctx, out, &written, in.data, (int)in.len));
}

void omq_stream_xor(const uint8_t key[static OMQ_KEY_LEN], uint8_t *data, size_t len) {
    EVP_CIPHER_CTX *ctx = omq_crypto_context()->ctr;
    OMQ_MUST(EVP_EncryptInit_ex2(ctx, NULL, key, zero_nonce, NULL));
    update(ctx, data, OMQ_BYTES(data, len));
}

void omq_aead_seal(struct omq_buf *out, const uint8_t key[static OMQ_KEY_LEN],
                   struct omq_bytes bound, struct omq_bytes plain) {
    EVP_CIPHER_CTX *ctx = omq_crypto_context()->gcm;
    uint8_t *sealed = omq_buf_extend(out, plain.len + OMQ_AEAD_TAG_LEN);
    uint8_t *tag = sealed + plain.len;
    int written;
    OMQ_MUST(EVP_EncryptInit_ex2(ctx, NULL, key, zero_nonce, NULL));
    update(ctx, NULL, bound);
    update(ctx, sealed, plain);
    OMQ_MUST(EVP_EncryptFinal_ex(ctx, tag, &written));
    OMQ_MUST(EVP_CIPHER_CTX_ctrl(ctx, EVP_CTRL_AEAD_GET_TAG, OMQ_AEAD_TAG_LEN, tag));
}

enum omq_err omq_aead_open(struct omq_buf *out, const uint8_t key[static OMQ_KEY_LEN],
                           struct omq_bytes bound, struct omq_bytes sealed) {
    EVP_CIPHER_CTX *ctx = omq_crypto_context()->gcm;
    uint8_t tag[OMQ_AEAD_TAG_LEN];
    int written;
    if (sealed.len < sizeof tag)
        return OMQ_ERR_AUTH;
    sealed.len -= sizeof tag;
    memcpy(tag, sealed.data + sealed.len, sizeof tag);
    uint8_t *plain = omq_buf_extend(out, sealed.len);
    OMQ_MUST(EVP_DecryptInit_ex2(ctx, NULL, key, zero_nonce, NULL));
    update(ctx, NULL, bound);
    update(ctx, plain, sealed);
    OMQ_MUST(EVP_CIPHER_CTX_ctrl(ctx, EVP_CTRL_AEAD_SET_TAG, sizeof tag, tag));
    if (EVP_DecryptFinal_ex(ctx, tag, &written) > 0)
        return OMQ_OK;
    omq_wipe(plain, sealed.len);
    out->len -= sealed.len;
    return OMQ_ERR_AUTH;
}

/* Lioness (Anderson and Biham, 1996) is four Feistel rounds over a 32-byte left half and the rest.
 * Odd rounds encrypt the right half under a key drawn from the left; even rounds hash the right
 * into the left. Each round undoes itself. */
static void lioness_round(const uint8_t *key, uint8_t round, uint8_t *block, size_t len) {
    uint8_t mixed[OMQ_KEY_LEN];
    uint8_t *right = block + OMQ_KEY_LEN;
    OMQ_ASSERT(len > OMQ_KEY_LEN);
    if (round % 2 == 1) {
        omq_derive(mixed, key, round, OMQ_BYTES(block, OMQ_KEY_LEN));
        omq_stream_xor(mixed, right, len - OMQ_KEY_LEN);
    } else {
        omq_derive(mixed, key, round, OMQ_BYTES(right, len - OMQ_KEY_LEN));
        for (size_t i = 0; i < OMQ_KEY_LEN; i++)
            block[i] ^= mixed[i];
    }
    omq_wipe(mixed, sizeof mixed);
}

void omq_lioness_encrypt(const uint8_t key[static OMQ_KEY_LEN], uint8_t *block, size_t len) {
    for (uint8_t round = 1; round <= 4; round++)
        lioness_round(key, round, block, len);
}

void omq_lioness_decrypt(const uint8_t key[static OMQ_KEY_LEN], uint8_t *block, size_t len) {
    for (uint8_t round = 4; round >= 1; round--)
        lioness_round(key, round, block, len);
}
