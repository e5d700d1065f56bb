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

static void seal(const uint8_t *key, struct omq_bytes bound, uint8_t *out, struct omq_bytes plain) {
    EVP_CIPHER_CTX *ctx = omq_crypto_context()->gcm;
    uint8_t *tag = out + plain.len;
    int written;
    OMQ_MUST(EVP_EncryptInit_ex2(ctx, NULL, key, zero_nonce, NULL));
    update(ctx, NULL, bound);
    update(ctx, out, plain);
    OMQ_MUST(EVP_EncryptFinal_ex(ctx, tag, &written));
    OMQ_MUST(EVP_CIPHER_CTX_ctrl(ctx, EVP_CTRL_AEAD_GET_TAG, OMQ_AEAD_TAG_LEN, tag));
}

/* The tag follows `sealed`. */
static enum omq_err unseal(const uint8_t *key, struct omq_bytes bound, uint8_t *out,
                           struct omq_bytes sealed) {
    EVP_CIPHER_CTX *ctx = omq_crypto_context()->gcm;
    uint8_t tag[OMQ_AEAD_TAG_LEN];
    int written;
    memcpy(tag, sealed.data + sealed.len, sizeof tag);
    OMQ_MUST(EVP_DecryptInit_ex2(ctx, NULL, key, zero_nonce, NULL));
    update(ctx, NULL, bound);
    update(ctx, out, sealed);
    OMQ_MUST(EVP_CIPHER_CTX_ctrl(ctx, EVP_CTRL_AEAD_SET_TAG, sizeof tag, tag));
    if (EVP_DecryptFinal_ex(ctx, tag, &written) > 0)
        return OMQ_OK;
    omq_wipe(out, sealed.len);
    return OMQ_ERR_AUTH;
}

void omq_aead_seal(struct omq_buf *out, const uint8_t key[static OMQ_KEY_LEN],
                   struct omq_bytes bound, struct omq_bytes plain) {
    seal(key, bound, omq_buf_extend(out, plain.len + OMQ_AEAD_TAG_LEN), plain);
}

enum omq_err omq_aead_open(struct omq_buf *out, const uint8_t key[static OMQ_KEY_LEN],
                           struct omq_bytes bound, struct omq_bytes sealed) {
    if (sealed.len < OMQ_AEAD_TAG_LEN)
        return OMQ_ERR_AUTH;
    sealed.len -= OMQ_AEAD_TAG_LEN;
    enum omq_err err = unseal(key, bound, omq_buf_extend(out, sealed.len), sealed);
    out->len -= err ? sealed.len : 0;
    return err;
}

void omq_aead_seal_in_place(const uint8_t key[static OMQ_KEY_LEN], uint8_t *data, size_t len) {
    seal(key, (struct omq_bytes){0}, data, OMQ_BYTES(data, len));
}

enum omq_err omq_aead_open_in_place(const uint8_t key[static OMQ_KEY_LEN], uint8_t *data,
                                    size_t len) {
    return unseal(key, (struct omq_bytes){0}, data, OMQ_BYTES(data, len));
}
