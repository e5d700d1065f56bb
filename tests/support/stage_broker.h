/* stage_broker.h - what stage.h needs from inside a broker, to decide what a crash loses. */
#pragma once

#include "proxy/gateway/broker_driver.h"

/* Commits all that is queued for the disk. False if there was nothing. */
bool test_broker_commit(struct omq_broker_driver *d);
/* Queues the cursor and the receipts, as the broker's timer would. */
void test_broker_save(struct omq_broker *b);
/* Closes every session, the broker and its event loop. The database is left as last committed. */
void test_broker_crash(struct omq_broker_driver *d, const char *database);
