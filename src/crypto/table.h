/* table.h - uthash with keyed SipHash, so that a peer cannot choose keys that collide.
 * Include this, never <uthash.h>. Tables iterate in insertion order, so runs stay repeatable. */
#ifndef OMQ_CRYPTO_TABLE_H
#define OMQ_CRYPTO_TABLE_H

#include <stddef.h>

unsigned omq_table_hash(const void *key, size_t len);

#define HASH_FUNCTION(key, len, hash) ((hash) = omq_table_hash(key, len))
#include <uthash.h>

#endif
