#include "net/onion.h"

#include <openssl/evp.h>
#include <stdio.h>

#include "base/text.h"
#include "crypto/sign.h"

#define ONION_VERSION 3

static void digest(uint8_t *out, const EVP_MD *kind, struct omq_bytes data) {
    int ok = EVP_Digest(data.data, data.len, out, NULL, kind, NULL);
    OMQ_ASSERT(ok);
}

/* base32(key | checksum[2] | version), as in section 6 of Tor's rend-spec-v3. */
struct omq_onion_address omq_onion_address(const uint8_t seed[static OMQ_ONION_SEED_LEN]) {
    uint8_t raw[OMQ_SIGN_KEY_LEN + 3], checksum[32];
    struct omq_buf summed = {0}, id = {0};
    omq_sign_public(raw, seed);
    omq_buf_printf(&summed, ".onion checksum");
    omq_buf_put(&summed, raw, OMQ_SIGN_KEY_LEN);
    omq_buf_u8(&summed, ONION_VERSION);
    digest(checksum, EVP_sha3_256(), omq_buf_view(&summed));
    memcpy(raw + OMQ_SIGN_KEY_LEN, (uint8_t[]){checksum[0], checksum[1], ONION_VERSION}, 3);
    omq_text_put_base32(&id, OMQ_BYTES(raw, sizeof raw));

    struct omq_onion_address address;
    snprintf(address.text, sizeof address.text, "%s.onion:%d", omq_buf_text(&id), OMQ_ONION_PORT);
    omq_buf_free(&summed);
    omq_buf_free(&id);
    return address;
}

bool omq_onion_is_host(const char *host) {
    size_t len = strspn(host, "abcdefghijklmnopqrstuvwxyz234567");
    return len == OMQ_ONION_ID_LEN && strcmp(host + len, ".onion") == 0;
}

/* The hashing and clamping of RFC 8032, section 5.1.5. */
void omq_onion_expand(uint8_t key[static 64], const uint8_t seed[static OMQ_ONION_SEED_LEN]) {
    digest(key, EVP_sha512(), OMQ_BYTES(seed, OMQ_ONION_SEED_LEN));
    key[0] &= 248;
    key[31] &= 127;
    key[31] |= 64;
}
