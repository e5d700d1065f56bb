/* memory_store.h - a page store in memory, in which every write is durable at once. */
#pragma once

#include "mixnet/pages/store.h"

struct omq_page_store omq_memory_store_new(void);
void omq_memory_store_free(struct omq_page_store store); /* accepts a zeroed one */
