#include "crypto/table.h"

#include "base/reader.h"
#include "crypto/context.h"

unsigned omq_table_hash(const void *key, size_t len) {
    EVP_MAC_CTX *mac = omq_crypto_context()->siphash;
    uint8_t hash[8];
    OMQ_MUST(EVP_MAC_init(mac, NULL, 0, NULL));
    OMQ_MUST(EVP_MAC_update(mac, key, len));
    OMQ_MUST(EVP_MAC_final(mac, hash, NULL, sizeof hash));
    return (unsigned)omq_load_u64(hash);
}
