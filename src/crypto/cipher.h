/* cipher.h - AES-256 in counter mode and in GCM. */
#pragma once

#include "base/buf.h"
#include "crypto/hash.h"

#define OMQ_AEAD_TAG_LEN 16

/* XORs `data` with the AES-256-CTR key stream that starts at counter zero. */
void omq_stream_xor(const uint8_t key[static OMQ_KEY_LEN], uint8_t *data, size_t len);

/* AES-256-GCM with an all-zero nonce, so a key must seal only one message: derive one for each.
 * Sealing appends the ciphertext and tag. Opening appends the plaintext, or nothing on failure.
 * The inputs must not point into `out`. */
void omq_aead_seal(struct omq_buf *out, const uint8_t key[static OMQ_KEY_LEN],
                   struct omq_bytes bound, struct omq_bytes plain);
OMQ_MUST_USE enum omq_err omq_aead_open(struct omq_buf *out, const uint8_t key[static OMQ_KEY_LEN],
                                        struct omq_bytes bound, struct omq_bytes sealed);

/* The same, with nothing bound. The tag is the OMQ_AEAD_TAG_LEN bytes after `len`. */
void omq_aead_seal_in_place(const uint8_t key[static OMQ_KEY_LEN], uint8_t *data, size_t len);
OMQ_MUST_USE enum omq_err omq_aead_open_in_place(const uint8_t key[static OMQ_KEY_LEN],
                                                 uint8_t *data, size_t len);
