/* sign.h - Ed25519. A secret key is a seed of any 32 random bytes.
 * `context` names the kind of statement, and is signed before it with its terminating zero. */
#pragma once

#include "base/mem.h"

#define OMQ_SIGN_KEY_LEN 32
#define OMQ_SIGNATURE_LEN 64

void omq_sign_public(uint8_t public_key[static OMQ_SIGN_KEY_LEN],
                     const uint8_t seed[static OMQ_SIGN_KEY_LEN]);
void omq_sign(uint8_t signature[static OMQ_SIGNATURE_LEN],
              const uint8_t seed[static OMQ_SIGN_KEY_LEN], const char *context,
              struct omq_bytes message);
OMQ_MUST_USE bool omq_sign_verify(const uint8_t signature[static OMQ_SIGNATURE_LEN],
                                  const uint8_t public_key[static OMQ_SIGN_KEY_LEN],
                                  const char *context, struct omq_bytes message);
