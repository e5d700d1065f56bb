/* replay.h - the tags of the packets that one epoch's key has opened.
 * The filter lives in memory that the caller supplies: a daemon maps a file, so that the tags
 * survive a crash. All-zero memory is an empty filter. */
#pragma once

#include "base/rng.h"
#include "mixnet/packet/sphinx.h"

/* Bytes needed for `capacity` tags. */
size_t omq_replay_size(size_t capacity);

/* Remembers a tag. OMQ_ERR_REPLAY if it was there; OMQ_ERR_FULL, which must refuse the packet too,
 * if there is no room. `memory` is aligned as malloc aligns. */
OMQ_MUST_USE enum omq_err omq_replay_add(void *memory, size_t size,
                                         const uint8_t tag[static OMQ_SPHINX_TAG_LEN],
                                         struct omq_rng rng);

bool omq_replay_is_full(const void *memory, size_t size);
/* Marks a filter full, for when tags may have been lost. */
void omq_replay_close(void *memory);
