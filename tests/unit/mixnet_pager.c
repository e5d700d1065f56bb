/* A matcher's pages under steady, as a reader of them finds them. The follower of paging.h checks
 * each bulletin's cap and order, and that no version of a page ever has two contents. */
#include "mixnet/pages/registration.h"
#include "tests/support/paging.h"
#include "tests/support/unit.h"

#define CAP ((size_t)40)
#define MARKED 0x1000 /* a feed's token */
#define ATTRIBUTE 0x2000U
#define GENERATIONS 3
#define TOPICS 12
#define SPACES 2
#define QUERIES 2

static struct test_paging t;
static uint64_t events_made;

static int setup(void **state) {
    (void)state;
    test_paging_init(&t, 1);
    return 0;
}

static int teardown(void **state) {
    (void)state;
    test_paging_free(&t);
    return 0;
}

/* Topics have one of three prefixes. An empty erasure has no tokens. */
struct draft {
    uint32_t generation;
    unsigned topic;
    uint64_t feed;
    size_t size;
    uint8_t flags;
    bool attribute, moved;
};

static void write_key(uint8_t key[static OMQ_KEY_LEN], uint32_t generation, unsigned number) {
    memset(key, 0, OMQ_KEY_LEN);
    omq_store_u64(key, (uint64_t)generation << 32 | number);
}

static void write_slot(uint8_t slot[static OMQ_ID_LEN], uint32_t generation, unsigned topic) {
    uint8_t key[OMQ_KEY_LEN];
    write_key(key, generation, topic);
    omq_event_slot(slot, key);
}

static void write_event(struct omq_buf *out, struct draft d) {
    struct omq_event event = {d.flags, d.generation};
    struct omq_move move = {d.generation - 1};
    uint8_t key[OMQ_KEY_LEN];
    write_key(key, d.generation, d.topic % 3);
    uint64_t tokens[] = {omq_event_prefix_token(key), ATTRIBUTE + (d.attribute ? 0 : 2), d.feed,
                         d.feed ^ 1};
    omq_store_u64(event.id, ++events_made);
    write_slot(event.slot, d.generation, d.topic);
    write_slot(move.slot, move.generation, d.topic);
    if (d.moved)
        omq_event_write_move(out, &move);
    omq_event_write_header(out, &event, tokens, d.size == 0 ? 0 : d.feed ? 4 : 2);
    uint8_t *body = omq_buf_extend(out, d.size);
    for (size_t i = 0; i < d.size; i += 97)
        body[i] = (uint8_t)(i / 97 + events_made);
}

static uint64_t log_draft(uint8_t space, struct draft draft) {
    struct omq_buf event = {0};
    write_event(&event, draft);
    uint64_t position = test_paging_log(&t, space, omq_buf_view(&event));
    omq_buf_free(&event);
    return position;
}

static uint64_t log_event(uint8_t space, uint64_t feed, size_t size) {
    return log_draft(space, (struct draft){1, 0, feed, size});
}

static uint64_t log_value(uint8_t space, unsigned topic, size_t size) {
    return log_draft(space, (struct draft){1, topic, MARKED, size, OMQ_EVENT_RETAIN});
}

/* Through an upload of its own, in a round of its own. */
static struct omq_reply publish(uint8_t space, struct draft draft) {
    struct omq_request request = {OMQ_REQUEST_PUBLISH, {space}};
    struct omq_buf event = {0}, framed = {0};
    write_event(&event, draft);
    if (draft.flags & OMQ_EVENT_RETAIN)
        write_key(omq_buf_extend(&event, OMQ_KEY_LEN), draft.generation, draft.topic);
    omq_buf_bytes32(&framed, omq_buf_view(&event));
    omq_store_u64(request.id, events_made);
    request.data = omq_buf_view(&framed);
    assert_ok(test_paging_offer(&t, 0, request));
    test_paging_wait(&t, OMQ_SECOND);
    omq_buf_free(&event);
    omq_buf_free(&framed);
    return t.reply;
}

/* A feed. Query q, from 1, is for the prefix q - 1, and an even one asks for the attribute. */
struct name {
    uint8_t space;
    uint32_t generation;
    uint64_t token;
    unsigned query;
};

static struct omq_query query_of(struct omq_buf *bytes, struct name name) {
    struct omq_query query;
    uint8_t key[OMQ_KEY_LEN];
    write_key(key, name.generation, name.query - 1);
    omq_query_begin(bytes, key);
    if (name.query % 2 == 0)
        omq_query_add_clause(bytes, &(uint64_t){ATTRIBUTE}, 1);
    assert_ok(omq_query_parse(&query, omq_buf_view(bytes)));
    return query;
}

static void register_query(struct name name, uint32_t days) {
    struct omq_buf query = {0}, event = {0};
    query_of(&query, name);
    omq_registration_write(&event, (struct omq_feed_name){name.generation, name.token},
                           omq_buf_view(&query), (uint32_t)(t.now / OMQ_DAY) + days,
                           t.config.hop.rng);
    test_paging_log(&t, name.space, OMQ_BYTES(event.data, event.len - OMQ_KEY_LEN));
    omq_buf_free(&query);
    omq_buf_free(&event);
}

static struct test_feed read_feed(struct name name) {
    struct omq_buf bytes = {0};
    struct omq_query query = name.query ? query_of(&bytes, name) : (struct omq_query){0};
    struct omq_feed_key key = omq_feed_key_of((uint8_t[OMQ_ID_LEN]){name.space},
                                              (struct omq_feed_name){name.generation, name.token},
                                              name.query ? &query : NULL);
    omq_buf_free(&bytes);
    return test_paging_read(&t, key);
}

struct summary {
    size_t pages, entries, snapshots, values;
    uint8_t flags;
    uint32_t time; /* of the last entry */
};

static const struct omq_page_entry *entry_at(const struct omq_deque *entries, size_t index) {
    return omq_deque_at(entries, index);
}

static struct summary summarise(struct name name) {
    struct test_feed feed = read_feed(name);
    const struct omq_page_entry *last = entry_at(&feed.entries, feed.entries.len - 1);
    struct summary summary = {feed.pages,     feed.entries.len,
                              feed.snapshots, feed.snapshot.len - (feed.snapshots > 0),
                              feed.flags,     last ? last->time : 0};
    test_feed_free(&feed);
    return summary;
}

static struct summary whole(uint8_t space) {
    return summarise((struct name){space, 1, MARKED});
}

static bool belongs(struct name name, const struct test_record *record) {
    const struct omq_event *event = &record->event;
    uint8_t key[OMQ_KEY_LEN];
    if (record->stored.space[0] != name.space || event->generation != name.generation ||
        event->tokens.len == 0)
        return false;
    if (!name.query)
        return omq_event_has_token(event, MARKED) == (name.token == MARKED);
    write_key(key, name.generation, name.query - 1);
    return omq_event_has_token(event, omq_event_prefix_token(key)) &&
           (name.query % 2 == 1 || omq_event_has_token(event, ATTRIBUTE));
}

static const struct test_record *record_at(uint64_t position) {
    return omq_deque_at(&t.records, position - 1);
}

/* A move that took no effect is in no feed, and the log alone does not tell which did. */
static void assert_none_between(struct name name, uint64_t after, uint64_t through) {
    for (uint64_t p = OMQ_MAX(after, t.bulletin.trimmed) + 1; p <= through; p++)
        assert_true(!belongs(name, record_at(p)) || omq_event_move(&record_at(p)->event, NULL));
}

static void check_events(struct name name, const struct test_feed *feed) {
    struct omq_page_entry last = {0};
    uint64_t last_event = 0;
    for (size_t i = 0; i < feed->entries.len; i++) {
        const struct omq_page_entry *entry = entry_at(&feed->entries, i);
        const struct test_record *record = record_at(entry->position);
        assert_true(entry->position >= last.position && entry->position > last_event);
        assert_true(entry->time >= last.time && entry->time <= t.bulletin.clock);
        last = *entry;
        if (entry->kind == OMQ_ENTRY_ERASE)
            continue;
        assert_true(belongs(name, record) && omq_bytes_equal(entry->body, record->stored.event));
        assert_none_between(name, last_event, entry->position - 1);
        last_event = entry->position;
    }
    if (feed->flags == 0 && (feed->pages > 0 || !name.query))
        assert_none_between(name, last_event, t.bulletin.head);
}

/* The position of each topic's value. */
struct slots {
    uint64_t of[TOPICS];
};

static void set_slot(struct slots *slots, struct name name, const uint8_t *id, uint64_t position) {
    static uint8_t ids[GENERATIONS + 1][TOPICS][OMQ_ID_LEN];
    for (unsigned topic = 0; topic < TOPICS; topic++) {
        if (omq_load_u64(ids[name.generation][topic]) == 0)
            write_slot(ids[name.generation][topic], name.generation, topic);
        if (memcmp(ids[name.generation][topic], id, OMQ_ID_LEN) == 0)
            slots->of[topic] = position;
    }
}

static void apply_entries(struct slots *slots, struct name name, const struct omq_deque *entries,
                          uint64_t after) {
    for (size_t i = 0; i < entries->len; i++) {
        const struct omq_page_entry *entry = entry_at(entries, i);
        if (entry->position <= after || entry->kind == OMQ_ENTRY_SNAPSHOT)
            continue;
        const struct omq_event *event = &record_at(entry->position)->event;
        if (entry->kind == OMQ_ENTRY_ERASE) {
            set_slot(slots, name, entry->body.data, 0);
        } else if (entry->kind == OMQ_ENTRY_VALUE) {
            assert_true(omq_bytes_equal(entry->body, event->whole));
            set_slot(slots, name, event->slot, entry->position);
        } else if ((event->flags & OMQ_EVENT_RETAIN) && !omq_event_move(event, NULL)) {
            set_slot(slots, name, event->slot, 0);
        }
    }
}

static uint64_t unless_tombstone(uint64_t position) {
    return position && !(record_at(position)->event.flags & OMQ_EVENT_ERASE) ? position : 0;
}

/* A reader that never looks at a snapshot again, while it can help it. */
struct reader {
    struct name name;
    uint64_t edition, run, cursor;
    struct slots slots;
};

static size_t followed;

static void check_values(struct reader *reader, const struct test_feed *feed) {
    struct name name = reader->name;
    struct slots kept = {0}, read = {0};
    for (size_t i = 0; i < t.values.len; i++) {
        const struct test_record *value = omq_deque_at(&t.values, i);
        if (belongs(name, value))
            set_slot(&kept, name, value->slot, value->stored.position);
    }
    apply_entries(&read, name, &feed->snapshot, 0);
    apply_entries(&read, name, &feed->entries,
                  feed->snapshots ? entry_at(&feed->snapshot, 0)->position : 0);
    assert_memory_equal(&read, &kept, sizeof kept);
    /* A restart may find room for a value that had none, which only a snapshot then tells of. */
    bool same = reader->run == t.bulletin.serial >> 32 || t.config.limits.space_retained > OMQ_MIB;
    if (reader->edition == t.bulletin.edition && reader->cursor >= t.bulletin.trimmed && same) {
        apply_entries(&reader->slots, name, &feed->entries, reader->cursor);
        for (size_t i = 0; i < TOPICS; i++)
            assert_int_equal(unless_tombstone(reader->slots.of[i]), unless_tombstone(kept.of[i]));
        followed++;
    }
    *reader =
        (struct reader){name, t.bulletin.edition, t.bulletin.serial >> 32, t.bulletin.head, kept};
}

static bool is_registered(struct name name) {
    for (size_t i = 0; i < t.values.len; i++) {
        const struct test_record *value = omq_deque_at(&t.values, i);
        struct omq_registration r;
        if (omq_registration_read(&r, &value->event) && r.feed.generation == name.generation &&
            r.query.clause_count == name.query - 1)
            return true;
    }
    return false;
}

static void check_feed(struct reader *reader, bool settled) {
    struct test_feed feed = read_feed(reader->name);
    bool lives = !reader->name.query || is_registered(reader->name);
    check_events(reader->name, &feed);
    if (settled) {
        assert_int_equal(feed.flags, lives || feed.pages == 0 ? 0 : OMQ_PAGE_ENDED);
        assert_true(feed.pages > 0 || !lives || !reader->name.query);
    }
    if (settled && lives)
        check_values(reader, &feed);
    test_feed_free(&feed);
}

static uint64_t draw(uint64_t bound) {
    return omq_rng_u64(t.config.hop.rng) % bound;
}

static void log_at_random(uint32_t newest) {
    struct draft d = {draw(8) ? newest : 1 + (uint32_t)draw(newest), (unsigned)draw(TOPICS),
                      draw(5) ? MARKED : 0, 1 + draw(draw(10) ? 200 : 5000), .attribute = draw(2)};
    uint64_t kind = draw(10);
    d.flags = kind < 3 ? 0 : kind < 8 ? OMQ_EVENT_RETAIN : OMQ_EVENT_RETAIN | OMQ_EVENT_ERASE;
    d.moved = (kind == 6 || kind == 7) && d.generation > 1;
    d.size = kind == 9 ? 0 : d.size;
    log_draft(1 + (uint8_t)draw(SPACES), d);
}

static void crash(void) {
    t.now += draw(4) * OMQ_SECOND;
    t.disk_stalled = draw(4) == 0;
    test_paging_start(&t);
}

static void act_at_random(struct reader *readers, size_t count, uint32_t newest) {
    uint64_t action = draw(100);
    struct reader *reader = &readers[draw(count)];
    if (action < 45) {
        for (uint64_t n = draw(action < 3 ? 400 : 6); n > 0; n--)
            log_at_random(newest);
    } else if (action < 70) {
        test_paging_rounds(&t, 1);
    } else if (action < 72) {
        log_draft(1,
                  (struct draft){newest, 0, MARKED, draw(16) ? 100000 : OMQ_MIB, (uint8_t)draw(2)});
    } else if (action < 77) {
        crash();
    } else if (action < 82) {
        t.disk_stalled = !t.disk_stalled && draw(2);
    } else if (action < 92 && reader->name.query) {
        register_query(reader->name, draw(3) ? OMQ_REGISTRATION_DAYS : 0);
        reader->edition *= is_registered(reader->name);
    } else if (action == 99) {
        test_paging_wait(&t, draw(40) * OMQ_SECOND);
    }
}

static size_t list_readers(struct reader *readers) {
    size_t count = 0;
    for (uint32_t generation = 1; generation <= GENERATIONS; generation++) {
        for (uint8_t i = 0; i < 2 * SPACES; i++)
            readers[count++] = (struct reader){{1 + i / 2, generation, i % 2 ? MARKED : 0}};
        for (unsigned query = 1; query <= QUERIES; query++)
            readers[count++] = (struct reader){{1, generation, MARKED, query}};
    }
    return count;
}

static void run_at_random(uint64_t seed) {
    struct reader readers[GENERATIONS * (2 * SPACES + QUERIES)];
    size_t count = list_readers(readers);
    test_paging_init(&t, seed);
    t.config.limits.min_age = (seed % 4 ? 10 : 0) * OMQ_SECOND;
    t.config.limits.max_age = (seed % 3 ? 60 : 600) * OMQ_SECOND;
    t.config.limits.log_size = seed % 4 ? 4 * OMQ_MIB : 100 * OMQ_KIB;
    t.config.limits.space_retained = seed % 5 ? 4 * OMQ_MIB : 8 * OMQ_KIB;
    test_paging_start(&t);
    for (uint32_t step = 0; step < 600; step++) {
        act_at_random(readers, count, 1 + step / 200);
        if (step % 15 != 14)
            continue;
        bool settled = draw(2);
        t.disk_stalled = false;
        if (settled)
            test_paging_settle(&t);
        for (size_t i = 0; i < count && !t.first_of_run; i++)
            check_feed(&readers[i], settled);
    }
    test_paging_free(&t);
}

static void feeds_have_every_event_and_value_whatever_happens(void **state) {
    const char *more = getenv("OMQ_SEEDS");
    (void)state;
    for (uint64_t seed = 1; seed <= (more ? strtoull(more, NULL, 10) : 5); seed++)
        run_at_random(seed);
    assert_true(followed > 100);
}

static void a_round_has_one_bulletin_and_an_idle_one_writes_nothing(void **state) {
    omq_time pause = omq_params_commit_pause(&t.config.hop.params);
    (void)state;
    test_paging_start(&t);
    test_paging_wait(&t, 0);
    assert_true(t.bulletins == 1 && t.bulletin.clock == 1 << 30);
    test_paging_rounds(&t, 3);
    uint64_t bulletins = t.bulletins, writes = t.writes;
    omq_time round = t.now;
    for (uint8_t exit = 0; exit < 3; exit++) {
        assert_ok(test_paging_offer(&t, exit, (struct omq_request){OMQ_REQUEST_NOOP}));
        test_paging_wait(&t, OMQ_SECOND / 4);
    }
    assert_true(t.bulletins == bulletins + 1 && t.bulletin_at == round + pause);
    test_paging_wait(&t, 10 * OMQ_SECOND + OMQ_SECOND / 4);
    assert_true(t.bulletins == bulletins + 11 &&
                t.bulletin_at == round + pause + 10 * OMQ_SECOND + OMQ_SECOND / 2);
    test_paging_rounds(&t, 5);
    assert_true(t.bulletins == bulletins + 16 && t.writes == writes);

    round = t.now;
    assert_int_equal(publish(1, (struct draft){1, 0, MARKED, 10}).count, 1);
    assert_true(t.bulletin_at == round + pause && t.bulletin.head == t.reply.head);
    assert_true(t.bulletin.term == t.reply.term && whole(1).entries == 1);
}

static void a_late_batch_gets_no_second_bulletin(void **state) {
    (void)state;
    test_paging_start(&t);
    test_paging_rounds(&t, 3);
    uint64_t bulletins = t.bulletins;
    test_paging_wait(&t, 3 * OMQ_SECOND / 4);
    assert_int_equal(t.bulletins, bulletins + 1);
    assert_ok(test_paging_offer(&t, 0, (struct omq_request){OMQ_REQUEST_NOOP}));
    test_paging_wait(&t, OMQ_SECOND / 4);
    assert_int_equal(t.bulletins, bulletins + 1);
    test_paging_rounds(&t, 1);
    assert_int_equal(t.bulletins, bulletins + 2);
}

/* limit: Network: Pages that change */
/* limit: Network: A space's events that wait */
static void a_flood_takes_its_turn_and_its_publishes_wait(void **state) {
    struct draft small = {1, 0, MARKED, 10};
    (void)state;
    test_paging_start(&t);
    test_paging_rounds(&t, 1);
    for (int i = 0; i < 20; i++)
        log_event(1, MARKED, CAP / 2 * OMQ_PAGE_ROOM);
    log_event(2, MARKED, 3 * CAP * OMQ_PAGE_ROOM);
    assert_int_equal(publish(1, small).status, OMQ_REPLY_FULL);
    for (uint8_t space = 1; space <= 2; space++)
        assert_int_equal(whole(space).pages + whole(space).snapshots, CAP / 2);
    assert_true(whole(1).flags == OMQ_PAGE_MORE && t.bulletin.head == t.records.len);
    assert_int_equal(publish(3, small).count, 1);
    assert_true(whole(3).entries == 1 && whole(3).flags == 0 && t.bulletin.head == t.records.len);
    assert_int_equal(publish(2, small).count, 1);
    size_t rounds = 0;
    while (publish(1, small).status == OMQ_REPLY_FULL)
        assert_true(++rounds < 12);
    assert_in_range(whole(1).pages, 6 * CAP, 9 * CAP);
    test_paging_settle(&t);
    assert_true(whole(1).entries == 21 && whole(2).entries == 2);
}

/* limit: Network: Feeds that wait */
static void feeds_that_get_no_turn_hold_the_head_back(void **state) {
    struct draft small = {1, 0, MARKED, 10};
    (void)state;
    test_paging_start(&t);
    test_paging_rounds(&t, 1);
    uint64_t before = t.records.len;
    for (uint64_t feed = 1; feed <= 3 * CAP; feed++)
        log_event(1, 2 * feed, 10);
    log_event(2, MARKED, 10);
    test_paging_rounds(&t, 1);
    assert_true(whole(2).entries == 1 && t.bulletin.head == before + CAP - 1);
    test_paging_rounds(&t, 3);
    assert_int_equal(t.bulletin.head, t.records.len);

    for (uint64_t feed = 0; feed < 17 * CAP; feed++)
        log_event((uint8_t)(10 + feed % 10), 2 * feed, 10);
    assert_int_equal(publish(2, small).status, OMQ_REPLY_FULL);
    assert_int_equal(publish(2, small).status, OMQ_REPLY_OK);
    assert_int_equal(publish(19, small).status, OMQ_REPLY_FULL);
    test_paging_rounds(&t, 7);
    assert_int_equal(publish(19, small).status, OMQ_REPLY_OK);
}

static void an_edition_and_its_clock_outlast_a_restart(void **state) {
    (void)state;
    test_paging_start(&t);
    test_paging_rounds(&t, 2);
    log_value(1, 1, 10);
    test_paging_rounds(&t, 100);
    struct omq_bulletin old = t.bulletin;
    uint32_t time = whole(1).time;
    t.disk_stalled = true;
    log_value(1, 2, 10);
    test_paging_rounds(&t, 3);
    t.now += OMQ_HOUR;
    t.disk_stalled = false;
    test_paging_start(&t);
    test_paging_wait(&t, 10 * OMQ_SECOND);
    assert_int_equal(t.bulletin.serial, old.serial);
    test_paging_rounds(&t, 1);
    assert_true(t.editions == 1 && t.bulletin.serial >> 32 == 2);
    assert_int_equal(t.bulletin.clock - old.clock, t.bulletin.utc - old.utc);
    assert_int_equal(t.bulletin.started, t.bulletin.clock - 10);
    assert_true(whole(1).entries == 2 && whole(1).time == time + 100 && whole(1).pages == 2);
}

static void lose_pages(void) {
    t.disk.erase(t.disk.ctx, 16, 0, OMQ_STORE_END);
}

static void damage_pages(void) {
    t.disk.put(t.disk.ctx, 18, 0, omq_bytes_of("damaged"));
}

static void replace_log(void) {
    t.log++;
}

/* It then grows past where it was, under a new term. */
static void put_log_back(void) {
    struct omq_deque kept = {0};
    while (t.records.len > 1)
        omq_deque_push(&kept, omq_deque_pop(&t.records));
    omq_deque_free_all(&t.records);
    t.records = kept;
}

static void trim_past_pages(void) {
    t.trimmed = log_event(3, MARKED, 10);
}

static void go_eager_and_back(void) {
    struct omq_params eager = t.config.hop.params;
    eager.pace = OMQ_PACE_EAGER;
    omq_matcher_set_params(t.matcher, &eager);
    test_paging_wait(&t, 0);
    assert_int_equal(omq_matcher_stats(t.matcher).pages, 0);
    assert_int_equal(t.disk.get(t.disk.ctx, 18, 0).len, 0);
}

static void a_new_edition_starts_with_a_snapshot_of_each_feed(void **state) {
    static void (*const causes[])(void) = {lose_pages,   damage_pages,    replace_log,
                                           put_log_back, trim_past_pages, go_eager_and_back};
    (void)state;
    test_paging_start(&t);
    for (unsigned topic = 0; topic < 300; topic++)
        log_value(1, topic, 2000);
    for (size_t i = 0; i < OMQ_COUNT(causes); i++) {
        test_paging_settle(&t);
        log_event(2, MARKED, 10);
        test_paging_rounds(&t, 1);
        causes[i]();
        test_paging_start(&t);
        log_event(2, MARKED, 10);
        test_paging_rounds(&t, 1);
        assert_int_equal(t.editions, i + 2);
        assert_true(whole(1).values == 300 && whole(1).flags == 0);
        assert_int_equal(whole(1).entries, t.trimmed ? 0 : 300);
    }
}

static void pages_go_with_the_log_and_an_idle_snapshot_stays(void **state) {
    (void)state;
    t.config.limits.min_age = 10 * OMQ_SECOND;
    t.config.limits.max_age = 80 * OMQ_SECOND;
    test_paging_start(&t);
    log_value(1, 1, 10);
    for (int i = 0; i < 200; i++) {
        log_event(2, MARKED, 10);
        test_paging_rounds(&t, 1);
        assert_true(whole(2).entries <= 80 + 10 + 2);
    }
    uint32_t time = whole(2).time;
    assert_in_range(t.bulletin.trimmed_time, time - 81, time - 78);
    test_paging_rounds(&t, 100);
    assert_true(whole(2).pages == 0 && whole(1).pages == 0 && whole(1).values == 1);
    assert_true(omq_matcher_stats(t.matcher).pages == 1 && t.bulletin.trimmed_time >= time);
    uint64_t writes = t.writes;
    test_paging_rounds(&t, 300);
    assert_int_equal(t.writes, writes);
}

/* limit: Network: Pages */
static void the_oldest_pages_go_when_there_are_too_many(void **state) {
    (void)state;
    t.config.hop.params.packet = OMQ_MAX_PACKET;
    t.config.limits.log_size = t.config.limits.retained_size = 4 * OMQ_MIB;
    test_paging_start(&t);
    log_value(1, 1, 10);
    for (int i = 0; i < 30; i++)
        log_event(2, MARKED, OMQ_MIB);
    test_paging_settle(&t);
    assert_true(t.bulletin.count - t.bulletin.first == 16384 && t.trimmed == 0);
    assert_true(t.bulletin.trimmed > 2 && whole(1).pages == 0 && whole(1).values == 1);
    check_feed(&(struct reader){{2, 1, MARKED}}, true);
}

/* limit: Network: Feeds */
static void events_for_too_many_feeds_are_not_stored(void **state) {
    (void)state;
    t.config.hop.params.packet = OMQ_MAX_PACKET;
    t.config.limits.log_size = t.config.limits.retained_size = 4 * OMQ_MIB;
    test_paging_start(&t);
    for (unsigned feed = 1; feed < 4096; feed++)
        log_draft(1, (struct draft){1, feed, 2 * feed, 10, feed < 2048});
    test_paging_settle(&t);
    assert_int_equal(publish(2, (struct draft){1, 0, 2, 10, OMQ_EVENT_RETAIN}).detail, 0);
    assert_int_equal(publish(3, (struct draft){1, 0, 2, 10, OMQ_EVENT_RETAIN}).detail, 1);
    assert_int_equal(publish(2, (struct draft){1, 1, 2, 10, OMQ_EVENT_RETAIN}).detail, 0);
    assert_int_equal(t.bulletin.first, 0);
    assert_int_equal(publish(3, (struct draft){1, 0, 2, 10}).detail, 0);
    assert_true(t.bulletin.first > 0);

    omq_config_defaults(omq_matcher_limit_keys, &t.config.limits);
    omq_matcher_set_limits(t.matcher, &t.config.limits);
    assert_int_equal(publish(1, (struct draft){1, 0, 2 * 4096, 10}).detail, 0);
    assert_int_equal(publish(1, (struct draft){1, 0, 2 * 4097, 10}).detail, 1);
    assert_int_equal(publish(1, (struct draft){1, 0, 2 * 4096, 10}).detail, 0);
}

static void a_query_is_backfilled_ends_and_goes_on(void **state) {
    struct name name = {1, 1, MARKED, 1};
    (void)state;
    t.config.limits.max_age = 100 * OMQ_DAY;
    test_paging_start(&t);
    for (unsigned i = 0; i < 600; i++)
        log_value(1, i % TOPICS, 1000);
    test_paging_settle(&t);
    register_query(name, 1000);
    test_paging_rounds(&t, 1);
    assert_true(summarise(name).flags == OMQ_PAGE_MORE && summarise(name).values == TOPICS / 3);
    assert_int_equal(t.bulletin.head, t.records.len);
    test_paging_settle(&t);
    assert_true(summarise(name).flags == 0 && summarise(name).entries == 200);

    t.now += 39 * OMQ_DAY;
    test_paging_start(&t);
    test_paging_settle(&t);
    assert_true(is_registered(name) && summarise(name).flags == 0);
    t.now += OMQ_DAY;
    test_paging_settle(&t);
    log_value(1, 0, 10);
    test_paging_settle(&t);
    assert_true(summarise(name).flags == OMQ_PAGE_ENDED && summarise(name).entries == 200);
    assert_false(is_registered(name));
    register_query(name, OMQ_REGISTRATION_DAYS);
    test_paging_settle(&t);
    assert_true(summarise(name).flags == 0 && summarise(name).entries == 201);
}

/* limit: Network: Registered queries */
static void a_space_has_only_so_many_queries(void **state) {
    (void)state;
    test_paging_start(&t);
    for (unsigned query = 1; query <= 257; query++)
        register_query((struct name){1, 1, MARKED, query}, query == 1 ? 1 : 2);
    register_query((struct name){2, 1, MARKED, 1}, 2);
    test_paging_settle(&t);
    assert_int_equal(summarise((struct name){1, 1, MARKED, 256}).pages, 1);
    assert_int_equal(summarise((struct name){1, 1, MARKED, 257}).pages, 0);
    assert_int_equal(summarise((struct name){2, 1, MARKED, 1}).pages, 1);
    t.now += OMQ_DAY;
    test_paging_settle(&t);
    assert_int_equal(summarise((struct name){1, 1, MARKED, 257}).pages, 1);
}

static void there_are_no_mailboxes(void **state) {
    struct omq_params steady = t.config.hop.params;
    struct omq_request control = {OMQ_REQUEST_CONTROL, .number = 1};
    (void)state;
    t.config.hop.params.pace = OMQ_PACE_EAGER;
    test_paging_start(&t);
    assert_ok(test_paging_offer(&t, 0, control));
    assert_int_equal(omq_matcher_stats(t.matcher).mailboxes, 1);
    t.config.hop.params = steady;
    omq_matcher_set_params(t.matcher, &steady);
    assert_int_equal(test_paging_offer(&t, 0, control), OMQ_ERR_MALFORMED);
    assert_int_equal(test_paging_offer(&t, 1, (struct omq_request){OMQ_REQUEST_FETCH}),
                     OMQ_ERR_MALFORMED);
    assert_int_equal(omq_matcher_stats(t.matcher).mailboxes, 0);
}

#define trial(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(feeds_have_every_event_and_value_whatever_happens),
        trial(a_round_has_one_bulletin_and_an_idle_one_writes_nothing),
        trial(a_late_batch_gets_no_second_bulletin),
        trial(a_flood_takes_its_turn_and_its_publishes_wait),
        trial(feeds_that_get_no_turn_hold_the_head_back),
        trial(an_edition_and_its_clock_outlast_a_restart),
        trial(a_new_edition_starts_with_a_snapshot_of_each_feed),
        trial(pages_go_with_the_log_and_an_idle_snapshot_stays),
        trial(the_oldest_pages_go_when_there_are_too_many),
        trial(events_for_too_many_feeds_are_not_stored),
        trial(a_query_is_backfilled_ends_and_goes_on),
        trial(a_space_has_only_so_many_queries),
        trial(there_are_no_mailboxes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
