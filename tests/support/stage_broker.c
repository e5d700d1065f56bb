#include "tests/support/stage_broker.h"

#include <event2/event.h>
#include <limits.h>
#include <sqlite3.h>
#include <stdio.h>

#include "broker/state.h"
#include "tests/support/unit.h"

/* The timer would save at a time that no seed decides. */
bool test_broker_commit(struct omq_broker_driver *d) {
    bool busy = omq_writer_done(d->writer) < omq_writer_queued(d->writer);
    while (omq_writer_done(d->writer) < omq_writer_queued(d->writer)) {
        omq_deadline_cancel(&d->broker->env.deadlines, &d->broker->save_timer);
        event_base_loop(event_get_base(d->timer), EVLOOP_ONCE);
    }
    return busy;
}

void test_broker_save(struct omq_broker *b) {
    omq_state_save(b);
}

void test_broker_crash(struct omq_broker_driver *d, const char *database) {
    struct event_base *base = event_get_base(d->timer);
    char *copy = omq_format("%s-copy", database);
    char *sql = omq_format("VACUUM INTO '%s'", copy);
    sqlite3 *db;
    assert_int_equal(sqlite3_open(database, &db), SQLITE_OK);
    sqlite3_busy_timeout(db, INT_MAX);
    assert_int_equal(sqlite3_exec(db, sql, NULL, NULL, NULL), SQLITE_OK);
    sqlite3_close(db);
    for (struct omq_session *s = d->broker->sessions, *next; s; s = next) {
        next = s->next;
        omq_session_close(s);
    }
    omq_broker_driver_close(d);
    event_base_free(base);
    assert_int_equal(rename(copy, database), 0);
    free(sql);
    free(copy);
}
