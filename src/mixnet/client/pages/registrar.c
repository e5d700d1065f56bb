#include "mixnet/client/pages/registrar.h"

#include "mixnet/pages/registration.h"

#define SOONEST_RENEWAL (5 * OMQ_DAY)
#define LATEST_RENEWAL (9 * OMQ_DAY)
#define WAIT_ROUNDS 8
#define MAX_CLOCK_ERROR ((int64_t)OMQ_HOUR)

static bool is_waiting(const struct omq_registrar *r) {
    const struct omq_outbox *outbox = r->config->outbox;
    const struct omq_in_flight *item;
    for (size_t i = 0; (item = omq_deque_at(&outbox->in_flight, i)); i++)
        if (omq_bytes_equal(item->submission, omq_buf_view(&r->submission)))
            return true;
    return outbox->queues[OMQ_OUTBOX_URGENT].items.len > 0;
}

static void note_committed(struct omq_registrar *r, struct omq_sources *sources) {
    omq_time renew_at = omq_mix_link_utc(r->config->link) + SOONEST_RENEWAL +
                        omq_rng_below(r->config->rng, LATEST_RENEWAL - SOONEST_RENEWAL);
    omq_page_cache_put(sources->cache, OMQ_CACHE_RENEWALS, omq_feed_id(&r->key), &renew_at, 1);
    for (struct omq_source *source = sources->table; source; source = source->hh.next)
        source->renew_at = 0;
    omq_registrar_clear(r);
}

/* A time too far ahead was set before the clock stepped back. */
static bool is_due(struct omq_source *source, const struct omq_page_cache *cache, omq_time utc) {
    if (!source->matched || !omq_source_is_used(source))
        return false;
    if (!source->renew_at)
        omq_page_cache_get(cache, OMQ_CACHE_RENEWALS, omq_feed_id(&source->key), &source->renew_at,
                           1);
    return utc >= source->renew_at || source->renew_at - utc > 2 * LATEST_RENEWAL;
}

void omq_registrar_work(struct omq_registrar *r, struct omq_sources *sources, omq_time now) {
    const struct omq_mix_link *link = r->config->link;
    struct omq_source *source = sources->table;
    if (r->submission.len > 0 && !is_waiting(r))
        note_committed(r, sources);
    if (r->submission.len > 0 || sources->registered == 0)
        return;
    struct omq_mix_status status = omq_mix_link_status(link);
    omq_time utc = omq_mix_link_utc(link);
    while (source && !is_due(source, sources->cache, utc))
        source = source->hh.next;
    if (!source || !status.clock_known || llabs(status.clock_offset) > MAX_CLOCK_ERROR) {
        r->next_at = 0;
        return;
    }
    if (!r->next_at)
        r->next_at =
            now + omq_rng_below(r->config->rng,
                                WAIT_ROUNDS * omq_params_period(omq_mix_link_params(link)));
    if (now < r->next_at)
        return;
    r->next_at = 0;
    r->key = source->key;
    omq_registration_write(&r->submission, source->name, omq_buf_view(&source->query),
                           (uint32_t)(utc / OMQ_DAY) + OMQ_REGISTRATION_DAYS, r->config->rng);
    omq_outbox_put(r->config->outbox, OMQ_OUTBOX_URGENT, omq_buf_view(&r->submission));
}

void omq_registrar_clear(struct omq_registrar *r) {
    omq_buf_free(&r->submission);
}
