/* world_store.h - the simulated store: one log and one retained map in memory, which every
 * matcher follows. */
#pragma once

#include "lab/sim/world_process.h"

struct omq_world_store *omq_world_store_new(void);
void omq_world_store_free(struct omq_world_store *store);

/* What a matcher's process writes to. */
struct omq_store omq_world_store_for(struct omq_world_process *process);
/* Replays the store to a new matcher, and then tells it of each new record. NULL ends that. */
void omq_world_store_follow(struct omq_world_process *process, struct omq_matcher *matcher);
