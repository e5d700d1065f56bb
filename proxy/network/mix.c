#include "proxy/network/mix.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "crypto/random.h"
#include "directory/client.h"
#include "mixnet/io/kem_pool.h"
#include "mixnet/io/recorder.h"
#include "mixnet/io/uplink.h"
#include "net/timer.h"
#include "proxy/network/mix_status.h"

#define ENTRY_VERSION 1 /* the file is version:u8 | node id[16] */

struct mix_driver {
    struct omq_transport *transport;
    char *name, *entry_path, *lineage_path;
    uint8_t entry[OMQ_ID_LEN]; /* as that file has it */
    struct omq_kem_pool *kem_pool;
    struct omq_mix_link *link;
    struct omq_mix_client *client;
    struct omq_directory_client *directory_client;
    struct omq_uplink *uplink;
    struct omq_watch *watch;
    struct omq_timer *timer;
    struct omq_recorder *recorder; /* NULL but in a traced test network */
    struct omq_observer observer;
    bool linked;
    struct {
        omq_time theirs, waited;
        omq_time at; /* by omq_clock_elapsed; 0 before the first */
    } pong;
};

static struct mix_driver *stir(void *ctx) {
    struct mix_driver *d = ctx;
    omq_timer_soon(d->timer);
    return d;
}

static void wake(void *ctx) {
    stir(ctx);
}

static void set_linked(struct mix_driver *d, bool linked) {
    struct omq_observation seen = {.kind = linked ? OMQ_SAW_LINK_UP : OMQ_SAW_LINK_DOWN};
    if (d->linked != linked)
        d->observer.see(d->observer.ctx, &seen);
    d->linked = linked;
}

static void on_packet(void *ctx, struct omq_bytes packet) {
    struct mix_driver *d = stir(ctx);
    omq_observer_packet(d->observer,
                        (struct omq_observation){.kind = OMQ_SAW_ARRIVAL, .reply = true}, packet);
    /* A refused packet needs nothing more: the mix client asks again for what it misses. */
    if (omq_mix_link_receive(d->link, packet, omq_clock_utc()) == OMQ_OK)
        omq_directory_client_trust(d->directory_client);
}

static void on_link_up(void *ctx, const uint8_t link[static OMQ_ID_LEN]) {
    struct mix_driver *d = stir(ctx);
    set_linked(d, true);
    omq_log(OMQ_LOG_INFO, "space %s: linked to its entry mix", d->name);
    omq_mix_link_up(d->link, link, omq_clock_utc());
}

static void on_link_down(void *ctx, bool no_room) {
    struct mix_driver *d = stir(ctx);
    if (d->linked)
        omq_log(OMQ_LOG_WARN, "space %s: lost its entry mix: %s", d->name,
                omq_uplink_problem(d->uplink)->cause);
    set_linked(d, false);
    if (no_room)
        omq_mix_link_turned_away(d->link, omq_clock_utc());
    else
        omq_mix_link_down(d->link, omq_clock_utc());
}

/* Carries the last pong forward, so that a step of our own clock shows before any request leaves,
 * and needs no ping out of turn. */
static omq_time compared_now(struct mix_driver *d) {
    omq_time asked = omq_time_since(omq_clock_utc(), d->pong.waited);
    omq_time theirs = d->pong.theirs + (omq_clock_elapsed() - d->pong.at);
    omq_time now = omq_clock_utc();
    if (d->pong.at)
        omq_mix_link_compare_clock(d->link, asked, theirs, now);
    return now;
}

static void on_clock(void *ctx, omq_time asked, omq_time theirs) {
    struct mix_driver *d = stir(ctx);
    d->pong.theirs = theirs;
    d->pong.at = omq_clock_elapsed();
    d->pong.waited = omq_time_since(omq_clock_utc(), asked);
    omq_time now = compared_now(d);
    omq_time within = omq_mix_link_note_pong(d->link, asked, omq_uplink_crowd(d->uplink), now);
    if (within)
        omq_directory_client_suspect(d->directory_client, within);
}

/* Choosing afresh at each start would give every cascade a turn at watching this space. */
static void remember_entry(struct mix_driver *d, const struct omq_node *entry) {
    if (memcmp(d->entry, entry->id, OMQ_ID_LEN) == 0)
        return;
    uint8_t file[1 + OMQ_ID_LEN] = {ENTRY_VERSION};
    struct omq_diag diag;
    memcpy(d->entry, entry->id, OMQ_ID_LEN);
    memcpy(file + 1, entry->id, OMQ_ID_LEN);
    if (omq_file_write(d->entry_path, OMQ_BYTES(file, sizeof file), &diag) != OMQ_OK)
        omq_log_diag(OMQ_LOG_WARN, &diag);
}

static void recall_entry(struct mix_driver *d) {
    struct omq_buf file = {0};
    enum omq_err err = omq_file_read(d->entry_path, OMQ_KIB, &file, NULL);
    if (err == OMQ_OK && file.len == 1 + OMQ_ID_LEN && file.data[0] == ENTRY_VERSION)
        memcpy(d->entry, file.data + 1, OMQ_ID_LEN);
    else if (err != OMQ_ERR_NOT_FOUND)
        omq_log(OMQ_LOG_WARN, "%s is damaged or from a newer version; choosing a cascade afresh",
                d->entry_path);
    omq_buf_free(&file);
}

static omq_time elapsed(void *ctx) {
    (void)ctx;
    return omq_clock_elapsed();
}

static void save_lineage(void *ctx, struct omq_bytes lineage) {
    struct omq_diag diag;
    if (omq_file_write(((struct mix_driver *)ctx)->lineage_path, lineage, &diag) != OMQ_OK)
        omq_log_diag(OMQ_LOG_WARN, &diag);
}

static void recall_lineage(const struct mix_driver *d, struct omq_buf *out) {
    struct omq_diag diag;
    enum omq_err err = omq_file_read(d->lineage_path, OMQ_KIB, out, &diag);
    if (err != OMQ_OK && err != OMQ_ERR_NOT_FOUND)
        omq_log_diag(OMQ_LOG_WARN, &diag);
}

static void follow_entry(struct mix_driver *d) {
    const struct omq_node *entry = omq_mix_link_entry(d->link);
    if (d->uplink && entry && omq_uplink_leads_to(d->uplink, entry))
        return;
    /* The mix client knows that the link is down unless the same mix has merely moved. */
    if (d->linked && entry && memcmp(d->entry, entry->id, OMQ_ID_LEN) == 0)
        omq_mix_link_down(stir(d)->link, omq_clock_utc());
    omq_uplink_free(d->uplink);
    d->uplink = NULL;
    set_linked(d, false);
    if (!entry)
        return;
    remember_entry(d, entry);
    struct omq_uplink_handler handler = {
        .ctx = d, .packet = on_packet, .up = on_link_up, .down = on_link_down, .clock = on_clock};
    d->uplink = omq_uplink_new(d->transport, NULL, entry, &handler);
}

static void poll_link(void *ctx) {
    struct mix_driver *d = ctx;
    struct omq_bytes packet;
    follow_entry(d);
    while (omq_mix_link_poll(d->link, &packet, compared_now(d))) {
        omq_observer_packet(d->observer, (struct omq_observation){.kind = OMQ_SAW_SEND}, packet);
        if (d->uplink)
            omq_uplink_send(d->uplink, packet);
    }
    follow_entry(d);
    omq_timer_at(d->timer, omq_mix_link_deadline(d->link));
}

static void on_directory(void *ctx, const struct omq_directory *directory) {
    struct mix_driver *d = stir(ctx);
    omq_recorder_follow(d->recorder, directory);
    omq_mix_link_set_directory(d->link, directory, omq_clock_utc());
}

static void on_transport(void *ctx, bool up) {
    omq_mix_link_set_transport(stir(ctx)->link, up, omq_clock_utc());
}

static struct omq_mix_view view_of(const struct mix_driver *d) {
    omq_time now = omq_clock_utc();
    return (struct omq_mix_view){
        .now = now,
        .client = omq_mix_client_status(d->client, now),
        .directory = omq_directory_client_directory(d->directory_client),
        .transport_problem = omq_transport_problem(d->transport),
        .directory_problem = omq_directory_client_problem(d->directory_client),
        .link_problem = d->uplink ? omq_uplink_problem(d->uplink) : NULL,
        .crowd = d->uplink ? omq_uplink_crowd(d->uplink) : 0,
    };
}

static json_t *status(void *ctx) {
    struct omq_mix_view view = view_of(ctx);
    return omq_mix_view_status(&view);
}

static bool problem(void *ctx, struct omq_diag *out) {
    struct omq_mix_view view = view_of(ctx);
    return omq_mix_view_problem(&view, out);
}

static void stop(void *ctx) {
    struct mix_driver *d = ctx;
    set_linked(d, false);
    omq_uplink_free(d->uplink);
    omq_mix_client_free(d->client);
    omq_mix_link_free(d->link);
    omq_kem_pool_free(d->kem_pool);
    omq_recorder_free(d->recorder);
    omq_directory_client_free(d->directory_client);
    omq_watch_free(d->watch);
    omq_timer_free(d->timer);
    free(d->name);
    free(d->entry_path);
    free(d->lineage_path);
    free(d);
}

struct omq_driver omq_mix_driver_start(const struct omq_driver_config *config,
                                       const struct omq_address *address) {
    struct mix_driver *d = omq_alloc(1, sizeof *d);
    char *cache = omq_format("%s/" OMQ_MIX_DIRECTORY_FILE, config->dir);
    d->transport = config->transport;
    d->name = omq_strdup(config->name);
    d->entry_path = omq_format("%s/entry", config->dir);
    recall_entry(d);
    struct omq_buf lineage = {0};
    d->lineage_path = omq_format("%s/lineage", config->dir);
    recall_lineage(d, &lineage);
    d->recorder = omq_recorder_new(config->dir);
    d->observer = omq_recorder_observer(d->recorder);
    d->timer = omq_timer_new(omq_transport_base(d->transport), poll_link, d);
    d->kem_pool = omq_kem_pool_new(omq_transport_base(d->transport));

    struct omq_mix_link_config link = {.suite = omq_kem_pool_suite(d->kem_pool),
                                       .rng = omq_rng_system(),
                                       .waker = {.ctx = d, .wake = wake},
                                       .warm_up = config->warm_up};
    memcpy(link.entry, d->entry, OMQ_ID_LEN);
    d->link = omq_mix_link_new(&link);
    struct omq_mix_reader_config reader = {
        .link = d->link,
        .rng = omq_rng_system(),
        .listener = config->listener,
        .cursor = config->cursor,
        .observer = d->recorder ? d->observer : (struct omq_observer){0},
        .ctx = d,
        .elapsed = elapsed,
        .save = save_lineage,
        .saved = omq_buf_view(&lineage),
    };
    d->client = omq_mix_client_new(config->space, config->outbox, &reader);
    omq_buf_free(&lineage);
    d->watch = omq_transport_watch(d->transport, on_transport, d);
    d->directory_client = omq_directory_client_new(
        d->transport, &(struct omq_directory_client_config){address, cache, on_directory, d});
    on_transport(d, !omq_transport_problem(d->transport));
    free(cache);
    return (struct omq_driver){
        .ctx = d,
        .network = omq_mix_client_network(d->client),
        .status = status,
        .problem = problem,
        .stop = stop,
    };
}
