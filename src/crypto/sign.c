#include "crypto/sign.h"

#include <openssl/err.h>

#include "base/buf.h"
#include "crypto/context.h"

static EVP_PKEY *key_pair(const uint8_t *seed) {
    EVP_PKEY *key = EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, seed, OMQ_SIGN_KEY_LEN);
    OMQ_ASSERT(key);
    return key;
}

static struct omq_buf statement(const char *context, struct omq_bytes message) {
    struct omq_buf out = {0};
    omq_buf_put(&out, context, strlen(context) + 1);
    omq_buf_put(&out, message.data, message.len);
    return out;
}

void omq_sign_public(uint8_t public_key[static OMQ_SIGN_KEY_LEN],
                     const uint8_t seed[static OMQ_SIGN_KEY_LEN]) {
    EVP_PKEY *key = key_pair(seed);
    size_t len = OMQ_SIGN_KEY_LEN;
    OMQ_MUST(EVP_PKEY_get_raw_public_key(key, public_key, &len));
    EVP_PKEY_free(key);
}

void omq_sign(uint8_t signature[static OMQ_SIGNATURE_LEN],
              const uint8_t seed[static OMQ_SIGN_KEY_LEN], const char *context,
              struct omq_bytes message) {
    struct omq_buf text = statement(context, message);
    EVP_PKEY *key = key_pair(seed);
    EVP_MD_CTX *ctx = EVP_MD_CTX_new();
    size_t len = OMQ_SIGNATURE_LEN;
    OMQ_MUST(ctx && EVP_DigestSignInit(ctx, NULL, NULL, NULL, key) > 0);
    OMQ_MUST(EVP_DigestSign(ctx, signature, &len, text.data, text.len));
    EVP_MD_CTX_free(ctx);
    EVP_PKEY_free(key);
    omq_buf_free(&text);
}

bool omq_sign_verify(const uint8_t signature[static OMQ_SIGNATURE_LEN],
                     const uint8_t public_key[static OMQ_SIGN_KEY_LEN], const char *context,
                     struct omq_bytes message) {
    struct omq_buf text = statement(context, message);
    EVP_PKEY *key =
        EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, NULL, public_key, OMQ_SIGN_KEY_LEN);
    EVP_MD_CTX *ctx = EVP_MD_CTX_new();
    OMQ_MUST(key && ctx && EVP_DigestVerifyInit(ctx, NULL, NULL, NULL, key) > 0);
    bool valid = EVP_DigestVerify(ctx, signature, OMQ_SIGNATURE_LEN, text.data, text.len) == 1;
    if (!valid)
        ERR_clear_error();
    EVP_MD_CTX_free(ctx);
    EVP_PKEY_free(key);
    omq_buf_free(&text);
    return valid;
}
