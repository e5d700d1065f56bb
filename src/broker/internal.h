/* internal.h - the broker's structures, and what its files ask of one another.
 *
 * Memory holds all of the state, within the configured limits. The database mirrors the part that
 * must outlive the process, and is read only at the start. What one callback writes commits as a
 * whole, which is how an acknowledgement, a queue and the cursor stay in step. */
#ifndef OMQ_BROKER_INTERNAL_H
#define OMQ_BROKER_INTERNAL_H

#include <utlist.h>

#include "base/deque.h"
#include "base/heap.h"
#include "broker/deadline.h"
#include "broker/session.h"
#include "broker/set.h"
#include "broker/topic_tree.h"
#include "crypto/table.h"
#include "space/selector.h"

#define OMQ_BROKER_RECENT 16384 /* ids kept to recognise repeats */
#define OMQ_ID_BYTES(id) OMQ_BYTES(id, OMQ_ID_LEN)

/* A message, shared by all who wait for it. */
struct omq_shared_message {
    struct omq_message message; /* views into `bytes` */
    size_t refs;
    size_t stored_refs; /* rows that name `row` */
    uint64_t row;
    omq_time good_until; /* by omq_clock_elapsed, if it expires */
    size_t len;
    uint8_t bytes[];
};

/* Where an event comes in the order in which this gateway's apps get events: after the log's
 * `position`, and after our own events there that have a lower `serial`. That is 0 for the event
 * which the log has at the position. */
struct omq_place {
    uint64_t position, serial;
};

struct omq_places {
    struct omq_place_record *by_ref;
    struct omq_deque own, unseen; /* own events that a resuming app has had, and later ones */
    struct omq_deque passed;      /* events that such an app had after an own one logged later */
    uint64_t kept_serial;         /* through which `own` is known to be needed */
    struct omq_cursor latest;     /* of the events that the network has given us */
    uint8_t latest_ref[OMQ_EVENT_REF_LEN], current_ref[OMQ_EVENT_REF_LEN];
};

/* One delivery for one session. */
struct omq_queue_item {
    struct omq_queue_item *prev, *next;
    enum omq_delivery_kind kind;
    struct omq_shared_message *shared; /* of a message */
    struct omq_group *group;           /* that chose this session, or NULL */
    uint64_t row;                      /* 0 unless stored */
    struct omq_place place;            /* of an event, until it is in `waiting` */
    uint16_t packet_id;                /* 0 until first sent */
    uint8_t qos;
    bool retain;
    bool local; /* published on this gateway */
    size_t id_count;
    uint32_t ids[];
};

/* A set of packet ids. */
struct omq_packet_ids {
    uint64_t *bits;
    size_t count;
};

enum omq_standing {
    OMQ_KEEPING_UP,
    OMQ_HOLDING_BACK, /* its queue is long, so publishers and the network wait */
    OMQ_LEFT_BEHIND,  /* they waited long enough */
};

struct omq_queue {
    struct omq_queue_item *waiting;
    struct omq_queue_item *sent, *released; /* on this connection, and not acknowledged */
    struct omq_queue_item *deferred;        /* live events, while history comes first */
    struct omq_queue_item *postponed;       /* live events, while retained values come first */
    struct omq_queue_item *taken;           /* what the last delivery points into */
    struct omq_buf notice_ids;              /* likewise, for a notice */
    size_t bytes, in_flight, window;
    size_t postponed_bytes, postponed_local;
    struct omq_packet_ids used;
    uint16_t last_id;
    enum omq_standing standing;
    bool overflowed; /* and was logged */
    struct omq_deadline stall;
};

struct omq_session {
    struct omq_broker *broker;
    uint64_t id;
    struct omq_buf name;
    bool connected, persistent, keeps_all;
    bool resumes; /* its app may come back with the id of its last event */
    struct omq_app app;
    void (*evict)(void *ctx);
    uint32_t expiry;
    struct omq_deadline expiry_timer;
    uint64_t ticket;
    struct omq_packet_ids held;
    struct omq_subscription *subscriptions; /* by name */
    size_t fetching;                        /* how many of them wait for retained values */
    struct omq_queue queue;
    struct omq_replay *replay;
    struct omq_will *will;

    UT_hash_handle by_name;
    struct omq_session *prev, *next;
    struct omq_session *resumer_prev, *resumer_next;
    struct omq_session **wake_list, *wake_prev, *wake_next;
    /* While an event is routed: its matches here, and the next session that has some. */
    struct omq_subscription *matches;
    struct omq_session *next_matched;
};

struct omq_subscription {
    struct omq_session *session;
    struct omq_subscription_options options; /* views into `text` */
    struct omq_selector *selector;
    omq_time since;
    struct omq_cursor after; /* the network's head when it was made */
    uint64_t row;            /* 0 unless stored */
    bool owed_retained, replayed;
    struct omq_set given; /* while it is owed retained values: topics that need none any more */
    struct omq_upstream *upstream;
    struct omq_lookup *lookup;
    struct omq_group *group;

    UT_hash_handle hh;
    struct omq_topic_leaf leaf;
    struct omq_subscription *prev, *next; /* in its group */
    struct omq_subscription *next_match;
    uint8_t text[];
};

/* The members of a shared subscription, next to be served first. */
struct omq_group {
    struct omq_subscription *members;
    size_t refs;
    uint64_t served; /* the last routing in which it was */
    UT_hash_handle hh;
    struct omq_buf key;
};

/* The topic of some retained wills. */
struct omq_will_topic {
    struct omq_broker *broker;
    struct omq_buf name;
    struct omq_selector *selector;
    size_t refs;
    struct omq_will *late; /* that wait to learn what the topic holds */
    struct omq_buf known;  /* the refs of its latest values that a will may replace */
    bool looked;           /* tree mode: `known` has the value that other gateways left there */
    omq_time looked_at;
    struct omq_lookup *lookup;
    bool deciding;                    /* the lookup is for the late wills */
    struct omq_shared_message *found; /* in answer to it */
    uint64_t found_at;
    UT_hash_handle hh;
};

struct omq_will {
    struct omq_broker *broker;
    struct omq_session *session; /* NULL once nothing can cancel it */
    uint64_t row, origin;
    uint32_t delay;
    struct omq_shared_message *shared;
    struct omq_deadline timer;
    struct omq_will *prev, *next;

    /* Only for one that is retained. */
    struct omq_will_topic *topic;
    struct omq_cursor seen; /* the network's head when its app was last heard from */
    omq_time heard_at;      /* or 0 if that was before this start */
    bool waiting, cleared;  /* for its topic's value; and that was no newer */
    bool shown;             /* to this gateway's apps, ahead of that */
    struct omq_will *late_prev, *late_next;
};

/* A lookup to the network. */
struct omq_lookup {
    uint64_t id;
    struct omq_broker *broker;
    const struct omq_selector *selector;
    struct omq_subscription *subscription; /* that asks, or else */
    struct omq_will_topic *will_topic;
    struct omq_lookup_request request; /* without its query */
    uint64_t not_before;               /* the serial that the network must have first */
    bool asked;
    uint32_t past;    /* history: the earlier generation of keys that is being asked for, or 0 */
    uint64_t reached; /* history: the last position answered */
    UT_hash_handle hh;
    struct omq_lookup *prev, *next; /* until asked */
};

struct omq_publisher {
    struct omq_outbox_record *by_id;
    struct omq_outbox_record *by_topic; /* the latest retained write on each, until its echo */
    uint64_t released_serial;
};

struct omq_broker {
    struct omq_broker_host host;
    struct omq_broker_config config;
    struct omq_space *space;
    char *name;
    struct omq_rng rng;
    struct omq_network network;
    bool (*is_ready)(void *ctx);
    void *ctx;
    bool started;

    struct omq_cursor cursor;
    struct omq_set recent;
    uint64_t recent_rows;
    struct omq_outbox outbox;
    struct omq_publisher publisher;
    struct omq_places places;
    struct omq_session *resumers; /* the sessions whose apps may resume */
    struct omq_replay *resuming;  /* replays that wait for answers after an event */
    struct omq_session *sessions, *named;
    struct omq_session *waking, *waiting; /* to be woken now, and when a wait may be over */
    struct omq_will *wills;
    struct omq_will_topic *will_topics;
    size_t will_count, will_bytes;
    bool republishing; /* the event now being published is one that our apps have had */
    omq_time earlier_uptime, opened_at;
    /* While there are retained wills: when the event loop last ran, last went on after a stop or a
     * sleep, and last found the network away or went on so. */
    struct omq_deadline heartbeat;
    struct omq_cursor beat_head; /* the network's head then, as it is on disk */
    omq_time beat_at, resumed_at, away_at;
    struct omq_topic_tree tree;
    struct omq_upstream *upstreams;
    struct omq_group *groups;
    struct omq_lookup *lookups, *unasked;
    size_t asked;     /* lookups that the network has */
    uint64_t last_id; /* of sessions, rows, upstream subscriptions and lookups alike */
    uint64_t routings;
    size_t filter_bytes, holding_back;
    struct omq_broker_status status;

    struct omq_deadlines deadlines;
    struct omq_deadline tick, save_timer, watch_timer;
    struct omq_buf opened, sealed, scratch;
};

/* broker.c */
void omq_broker_wake(struct omq_session *s);
void omq_broker_wait(struct omq_session *s);
void omq_broker_unlist(struct omq_session *s);
/* A wait may be over: wakes the waiting, and pauses or resumes the network. */
void omq_broker_review(struct omq_broker *b);
bool omq_broker_disk_keeps_up(const struct omq_broker *b);
/* How long this broker has run, over all its starts; never 0. Sessions and wills wait by it, since
 * a clock that is wrong at boot would end them early. */
omq_time omq_broker_uptime(const struct omq_broker *b);
/* It names the present log sooner than the cursor does, which waits for the first event. */
struct omq_cursor omq_broker_head(const struct omq_broker *b);
bool omq_broker_is_ready(const struct omq_broker *b);
/* Something waits on the network's state, which gives no notice when it changes: looks again soon.
 */
void omq_broker_watch(struct omq_broker *b);

/* state.c */
OMQ_MUST_USE enum omq_err omq_state_load(struct omq_broker *b, const char *path,
                                         struct omq_diag *diag);
/* Writes the cursor, and clears from the disk what it has left behind. */
void omq_state_save(struct omq_broker *b);
/* Notes a message's id, and returns false if it is a repeat. */
bool omq_state_note(struct omq_broker *b, struct omq_bytes event_id);
/* Lets the next start recognise the event as a repeat. */
void omq_state_remember(struct omq_broker *b, struct omq_bytes event_id);

/* outbox.c */
OMQ_MUST_USE enum omq_err omq_outbox_check(const struct omq_broker *b,
                                           const struct omq_message *message,
                                           struct omq_diag *diag);
bool omq_outbox_has_room(const struct omq_broker *b);
/* Seals, stores and routes a message. `origin` is a session's id. */
OMQ_MUST_USE enum omq_err omq_outbox_publish(struct omq_broker *b, struct omq_message *message,
                                             uint64_t origin, struct omq_diag *diag);
void omq_outbox_restore(struct omq_broker *b, uint64_t serial, const uint8_t id[static OMQ_ID_LEN],
                        struct omq_bytes submission);
/* As in struct omq_outbox_store. */
bool omq_outbox_prepare(void *broker, struct omq_outbox_entry *entry);
void omq_outbox_resealed(void *broker, struct omq_outbox_entry *entry);
/* Sees each event from the network, and returns true for an echo. */
bool omq_outbox_observe(struct omq_broker *b, const struct omq_message *message,
                        struct omq_cursor at);
/* Forgets the events whose echoes can no longer come. */
void omq_outbox_release(struct omq_broker *b);
/* Gives a subscription the retained writes that the network does not have yet. */
void omq_outbox_overlay(struct omq_subscription *sub);
void omq_outbox_free(struct omq_broker *b);

/* route.c */
struct omq_routing {
    uint64_t origin;      /* the id of the session that published it, or 0 */
    struct omq_cursor at; /* zeros unless it came from the network */
    bool unlogged;        /* for this gateway's apps alone */
    bool correction;      /* sent once more, because it is the topic's retained value after all */
};
/* True if the event went to a persistent session. */
bool omq_route(struct omq_broker *b, const struct omq_message *message, struct omq_routing how);
/* Gives an event to the member whose turn it is, if there is one. Returns as omq_route does. */
bool omq_route_to_group(struct omq_group *group, struct omq_shared_message *shared, bool local);
/* An item for the subscriptions linked by `next_match`. */
struct omq_queue_item *omq_route_item(const struct omq_subscription *matches,
                                      struct omq_shared_message *shared, bool retain);
void omq_route_unlink(struct omq_subscription **matches);
bool omq_route_is_reserved(struct omq_bytes topic);

/* shared_message.c */
struct omq_shared_message *omq_shared_message_new(struct omq_broker *b,
                                                  const struct omq_message *message);
void omq_shared_message_drop(struct omq_broker *b,
                             struct omq_shared_message *shared); /* accepts NULL */
/* Counts one more or one less row that needs the shared message on disk. */
void omq_shared_message_store(struct omq_broker *b, struct omq_shared_message *shared);
void omq_shared_message_unstore(struct omq_broker *b, struct omq_shared_message *shared);

/* places.c */
static inline bool omq_place_is_before(struct omq_place a, struct omq_place b) {
    return a.position != b.position ? a.position < b.position : a.serial < b.serial;
}
/* Notes an event that has entered the outbox. */
struct omq_place omq_places_published(struct omq_broker *b, const uint8_t id[static OMQ_ID_LEN],
                                      uint64_t serial);
void omq_places_committed(struct omq_broker *b, uint64_t serial, struct omq_cursor by);
void omq_places_advanced(struct omq_broker *b);
/* Sees each event that comes live or as history. `ref` starts the id in its envelope. */
void omq_places_logged(struct omq_broker *b, const struct omq_message *message,
                       const uint8_t ref[static OMQ_EVENT_REF_LEN], struct omq_cursor at);
/* A resuming app gets the event that was last published, or the one that was last logged. */
void omq_places_show_own(struct omq_broker *b);
void omq_places_show_logged(struct omq_broker *b, const struct omq_message *message,
                            uint64_t position);
/* Such an app may not see the next events live, so what is recorded by now stays. */
void omq_places_keep(struct omq_broker *b);
struct omq_place omq_places_of(const struct omq_broker *b, const struct omq_message *message,
                               uint64_t position);
/* The first position at which an own event, through the serial, has its place although the log may
 * have it after `position`; or UINT64_MAX. */
uint64_t omq_places_unsettled_from(const struct omq_broker *b, uint64_t position,
                                   uint64_t through_serial);
/* False if the log's order will do for resuming after `ref`. Otherwise gives its place, and makes
 * `ref` the event to ask after, which is all zeros if none is known. */
bool omq_places_resume(const struct omq_broker *b, uint8_t ref[static OMQ_EVENT_REF_LEN],
                       struct omq_place *out);
bool omq_places_load(struct omq_broker *b, const struct omq_db_row *row);
void omq_places_free(struct omq_places *p);

/* packet_ids.c */
bool omq_packet_ids_has(const struct omq_packet_ids *ids, uint16_t id);
/* False if nothing changed. */
bool omq_packet_ids_set(struct omq_packet_ids *ids, uint16_t id, bool member);

/* queue.c. An item counts against its session from omq_queue_admit to omq_queue_discard. */
struct omq_queue_item *omq_queue_item_new(enum omq_delivery_kind kind,
                                          struct omq_shared_message *shared, size_t id_count);
/* False if it does not fit: the item is then freed, and the loss marked in the queue. */
bool omq_queue_admit(struct omq_session *s, struct omq_queue_item *item);
/* Makes an admitted item the last to be delivered. */
void omq_queue_append(struct omq_session *s, struct omq_queue_item *item);
/* Admits a live item, and puts it in its place. Returns as omq_route does. */
bool omq_queue_push(struct omq_session *s, struct omq_queue_item *item);
/* Admits a retained value, which goes ahead of the postponed items. */
void omq_queue_push_retained(struct omq_session *s, struct omq_queue_item *item);
/* Makes an admitted live item the last, behind any retained values that must precede it. */
void omq_queue_append_live(struct omq_session *s, struct omq_queue_item *item);
/* Lets the postponed items go, as far as they have nothing more to wait for, or all of them. */
void omq_queue_release(struct omq_session *s, bool all);
void omq_queue_mark(struct omq_session *s, enum omq_delivery_kind kind);
void omq_queue_restore(struct omq_session *s, struct omq_queue_item *item, bool postponed);
/* Removes an item, which is in no list, from the disk and from memory. */
void omq_queue_discard(struct omq_session *s, struct omq_queue_item *item);
/* Keeps only the packet id of a message that the app has received. */
void omq_queue_keep_id_only(struct omq_session *s, struct omq_queue_item *item);
/* The connection is gone: what was in flight waits to be sent again. */
void omq_queue_rewind(struct omq_session *s);
/* `ended` says that the session is over, and not just the process. */
void omq_queue_free(struct omq_session *s, bool ended);

/* subscription.c */
/* Makes a subscription that is in its session but not yet known to the network. */
OMQ_MUST_USE enum omq_err omq_subscription_restore(struct omq_subscription **out,
                                                   struct omq_session *s,
                                                   const struct omq_subscription_options *options,
                                                   struct omq_diag *diag);
void omq_subscription_save(struct omq_subscription *sub);
void omq_subscription_free(struct omq_subscription *sub, bool ended);
bool omq_subscription_matches(const struct omq_subscription *sub,
                              const struct omq_message *message);
void omq_group_drop(struct omq_broker *b, struct omq_group *group); /* accepts NULL */

/* upstream.c: the network's subscriptions, shared among ours. */
OMQ_MUST_USE enum omq_err omq_upstream_join(struct omq_subscription *sub, omq_time since,
                                            struct omq_diag *diag);
void omq_upstream_leave(struct omq_subscription *sub);
/* Joins every restored subscription. */
void omq_upstream_resume(struct omq_broker *b);

/* lookup.c */
/* omq_lookup_pump asks it. */
struct omq_lookup *omq_lookup_new(struct omq_subscription *sub, struct omq_lookup_request request);
void omq_lookup_for_wills(struct omq_will_topic *topic);
void omq_lookup_free(struct omq_lookup *lookup); /* accepts NULL */
/* Puts a lookup to the network, with the selector's query. */
OMQ_MUST_USE enum omq_err omq_lookup_put(struct omq_broker *b, const struct omq_selector *selector,
                                         uint64_t id, struct omq_lookup_request request,
                                         uint32_t past);
/* Puts every open lookup again, for the keys that are now in force. */
void omq_lookup_repeat_all(struct omq_broker *b);
/* Asks the lookups that are ready, while the network has room. */
void omq_lookup_pump(struct omq_broker *b);
struct omq_lookup *omq_lookup_find(const struct omq_broker *b, uint64_t id);
void omq_lookup_answer(struct omq_lookup *lookup, uint64_t position,
                       const struct omq_message *message);
/* Answers every open lookup for retained values with one. */
void omq_lookup_give_all(struct omq_broker *b, const struct omq_message *value);
void omq_lookup_answered(struct omq_lookup *lookup, bool complete);

/* retained.c */
/* omq_lookup_pump asks for them. */
void omq_retained_ask(struct omq_subscription *sub);
/* Delivers a topic's retained value, unless the subscription has one. */
void omq_retained_give(struct omq_subscription *sub, const struct omq_message *message);
void omq_retained_answered(struct omq_subscription *sub, bool complete);
/* True while the subscription's retained values are being fetched. */
bool omq_retained_is_pending(const struct omq_subscription *sub);
/* Whether the session may yet be given a retained value for the topic. */
bool omq_retained_may_come(const struct omq_session *s, struct omq_bytes topic);
/* Keeps a pending subscription from being given the topic's value. False if it was already. */
bool omq_retained_settle(struct omq_subscription *sub, struct omq_bytes topic);
/* The same for all of a session's, when an event on the topic goes ahead of their values. */
void omq_retained_settle_all(struct omq_session *s, struct omq_bytes topic);
/* Forgets which topics are settled. */
void omq_retained_clear(struct omq_subscription *sub, bool ended);

/* history.c */
void omq_history_answer(struct omq_lookup *lookup, uint64_t position,
                        const struct omq_message *message);
/* One of the session's history lookups is gone. */
void omq_history_answered(struct omq_session *s, bool complete);
bool omq_history_is_pending(const struct omq_session *s);
/* Sees each event that comes live from the network. */
void omq_history_watch(struct omq_broker *b, const struct omq_message *message, uint64_t position);
/* True if the session had this live event as history. */
bool omq_history_has(struct omq_session *s, const struct omq_message *message);
void omq_history_free(struct omq_session *s);

/* session.c */
struct omq_session *omq_session_make(struct omq_broker *b, uint64_t id, struct omq_bytes name);
/* Starts the countdown of a persistent session whose app left at the uptime `left`, or now if that
 * is 0. */
void omq_session_leave(struct omq_session *s, omq_time left);
void omq_session_free(struct omq_session *s, bool ended);

/* will.c */
/* Whether there is room for this will in place of `replaced`, which may be NULL. */
bool omq_will_fits(struct omq_broker *b, const struct omq_message *message,
                   const struct omq_will *replaced);
void omq_will_make(struct omq_session *s, const struct omq_message *message, uint32_t delay);
/* `s` is NULL if the session is over. `due` is an uptime; it and `seen` are zeros if the app was
 * connected. */
void omq_will_restore(struct omq_broker *b, struct omq_session *s, uint64_t row,
                      const struct omq_message *message, uint32_t delay, omq_time due,
                      struct omq_cursor seen);
/* The app has gone, so the delay starts. */
void omq_will_arm(struct omq_will *will);
/* Publishes it now, or as soon as the outbox has room. */
void omq_will_execute(struct omq_will *will);
/* Publishes the wills that wait on a topic, since an app is about to write a newer value there. */
void omq_will_make_way(struct omq_broker *b, struct omq_bytes topic);
/* Ends a will's wait. `newer` is its topic's value if it must not replace that, or NULL. */
void omq_will_decide(struct omq_will *will, const struct omq_message *newer);
void omq_will_free(struct omq_will *will, bool ended);

/* will_topic.c */
/* NULL if the topic cannot be asked for. */
struct omq_will_topic *omq_will_topic_hold(struct omq_broker *b, struct omq_bytes name);
void omq_will_topic_drop(struct omq_will_topic *topic, bool ended); /* accepts NULL */
struct omq_will_topic *omq_will_topic_find(const struct omq_broker *b, struct omq_bytes name);
/* Sees each retained write of this gateway. */
void omq_will_topic_written(struct omq_broker *b, const struct omq_message *message);
/* An app that has a will there is alive, so what the topic holds now is older than that will. */
void omq_will_topic_look(struct omq_will_topic *topic);
/* Leads to omq_will_decide for each of its late wills. */
void omq_will_topic_check(struct omq_will_topic *topic);
void omq_will_topic_answer(struct omq_will_topic *topic, uint64_t position,
                           const struct omq_message *message);
void omq_will_topic_answered(struct omq_will_topic *topic);

#endif
