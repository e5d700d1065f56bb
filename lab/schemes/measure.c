#include "lab/schemes/measure.h"

#include <math.h>

#include "base/clock.h"

#define SIZE_STEP_BITS 2 /* each size is four times the one before */
#define MIN_TIMED 0.02   /* matching is repeated until it has taken this long */
#define EVENTS_AFTER_KEY_CHANGE 10

const struct omq_scheme *const omq_schemes[OMQ_SCHEME_COUNT] = {
    &omq_scheme_tokens, &omq_scheme_ore,      &omq_scheme_aspe,
    &omq_scheme_sde,    &omq_scheme_paillier, &omq_scheme_trusted,
};

struct run {
    const struct omq_scheme *scheme;
    const struct omq_dataset *data;
    struct omq_rng rng;
    size_t matched;
    void *keys, *matcher;
    struct omq_buf *events, *filters;
    struct omq_hits hits;
    struct omq_measures result;
};

static double cpu_seconds(void) {
    return (double)omq_clock_process_cpu() / (double)OMQ_SECOND;
}

/* Both seal the first `count` afresh, and return the bytes. */
static size_t seal_events(struct run *r, size_t count) {
    size_t bytes = 0;
    for (size_t i = 0; i < count; bytes += r->events[i++].len) {
        r->events[i].len = 0;
        r->scheme->seal_event(r->keys, &r->data->events[i], &r->events[i]);
    }
    return bytes;
}

static size_t seal_filters(struct run *r, size_t count) {
    size_t bytes = 0;
    for (size_t i = 0; i < count; bytes += r->filters[i++].len) {
        r->filters[i].len = 0;
        r->scheme->seal_filter(r->keys, &r->data->filters[i], &r->filters[i]);
    }
    return bytes;
}

static void add_filters(struct run *r, size_t from, size_t end) {
    for (size_t i = from; i < end; i++)
        r->scheme->add(r->matcher, omq_buf_view(&r->filters[i]));
}

static void match_one(struct run *r, size_t event) {
    r->hits.len = 0;
    r->scheme->match(r->matcher, omq_buf_view(&r->events[event]), &r->hits);
}

/* Compares the hits in hand with the plaintext matcher's. A repeated hit is a false one. */
static void check_hits(const struct run *r, size_t event, struct omq_measures *into) {
    bool *found = omq_alloc(r->data->filter_count, sizeof *found);
    for (size_t i = 0; i < r->hits.len; i++)
        found[r->hits.items[i]] = true;
    size_t right = 0;
    for (size_t i = 0; i < r->data->filter_count; i++) {
        bool holds = omq_box_holds(&r->data->filters[i], &r->data->events[event]);
        right += holds && found[i];
        into->false_negatives += holds && !found[i];
    }
    into->matches += r->hits.len;
    into->false_positives += r->hits.len - right;
    free(found);
}

/* The first pass is the one that is checked. It is also the one that is timed, if it is slow. */
static double time_matching(struct run *r, bool check) {
    double spent = 0;
    for (size_t i = 0; i < r->matched; i++) {
        double start = cpu_seconds();
        match_one(r, i);
        spent += cpu_seconds() - start;
        if (check)
            check_hits(r, i, &r->result);
    }
    if (spent >= 5 * MIN_TIMED)
        return spent / (double)r->matched;
    size_t done = 0;
    double start = cpu_seconds();
    for (; (spent = cpu_seconds() - start) < MIN_TIMED; done += r->matched)
        for (size_t i = 0; i < r->matched; i++)
            match_one(r, i);
    return spent / (double)done;
}

static void measure_sealing(struct run *r) {
    double events = (double)r->data->event_count, filters = (double)r->data->filter_count;
    seal_events(r, 1); /* the first call into OpenSSL loads much of it */
    double start = cpu_seconds();
    r->result.event_bytes = (double)seal_events(r, r->data->event_count) / events;
    r->result.seal_event = (cpu_seconds() - start) / events;
    start = cpu_seconds();
    r->result.filter_bytes = (double)seal_filters(r, r->data->filter_count) / filters;
    r->result.seal_filter = (cpu_seconds() - start) / filters;
}

/* The first event after a change may rebuild an index, and is not timed. */
static void measure_matching(struct run *r) {
    struct omq_measures *result = &r->result;
    const size_t last = OMQ_MEASURE_SIZES - 1;
    for (size_t step = 0, added = 0; step <= last; added = result->sizes[step++]) {
        result->sizes[step] = OMQ_MAX(r->data->filter_count >> (SIZE_STEP_BITS * (last - step)), 1);
        double start = cpu_seconds();
        add_filters(r, added, result->sizes[step]);
        result->add += (cpu_seconds() - start) / (double)r->data->filter_count;
        match_one(r, 0);
        result->match[step] = time_matching(r, step == last);
    }
    double factor = (double)result->sizes[last] / (double)result->sizes[last - 1];
    result->growth =
        factor > 1 ? log(result->match[last] / result->match[last - 1]) / log(factor) : NAN;
}

static void start_sides(struct run *r) {
    r->keys = r->scheme->keys_new(&r->data->domain, r->rng);
    r->matcher = r->scheme->matcher_new(r->keys);
}

static void stop_sides(struct run *r) {
    r->scheme->matcher_free(r->matcher);
    r->scheme->keys_free(r->keys);
}

static void measure_key_change(struct run *r) {
    double start = cpu_seconds();
    if (r->scheme->change_keys) {
        r->result.key_change_bytes = r->scheme->change_keys(r->keys, r->matcher);
    } else {
        stop_sides(r);
        start_sides(r);
        r->result.key_change_bytes = seal_filters(r, r->data->filter_count);
        add_filters(r, 0, r->data->filter_count);
    }
    r->result.key_change = cpu_seconds() - start;

    struct omq_measures after = {0};
    size_t count = OMQ_MIN(r->matched, EVENTS_AFTER_KEY_CHANGE);
    seal_events(r, count);
    for (size_t i = 0; i < count; i++) {
        match_one(r, i);
        check_hits(r, i, &after);
    }
    r->result.missed_after_key_change = after.false_negatives;
}

static struct omq_attack_yield score(const struct omq_dataset *data,
                                     const struct omq_plain_event *guesses) {
    const struct omq_domain *domain = &data->domain;
    struct omq_attack_yield result = {0};
    size_t all_exact = 0, near = 0, scored = data->event_count - 1;
    for (size_t a = 0; a < domain->count; a++) {
        size_t exact = 0;
        for (size_t i = 1; i < data->event_count; i++) {
            uint64_t truth = data->events[i].values[a], guess = guesses[i].values[a];
            uint64_t error = OMQ_MAX(truth, guess) - OMQ_MIN(truth, guess);
            exact += error == 0;
            near += error <= (domain->category[a] ? 0 : domain->last[a] / 100);
        }
        result.by_attribute[a] = (double)exact / (double)scored;
        all_exact += exact;
    }
    result.exact = (double)all_exact / (double)(scored * domain->count);
    result.near = (double)near / (double)(scored * domain->count);
    return result;
}

/* With no scheme, the blind guesses stand. */
static struct omq_attack_yield measure_attack(const struct run *r) {
    struct omq_leakage leak = omq_leakage_of(r->data, r->events, r->filters);
    struct omq_plain_event *guesses = omq_alloc(r->data->event_count, sizeof *guesses);
    omq_guess_blindly(&leak, guesses);
    if (r->scheme)
        r->scheme->attack(r->matcher, &leak, guesses);
    struct omq_attack_yield result = score(r->data, guesses);
    free(guesses);
    omq_leakage_free(&leak);
    return result;
}

struct omq_attack_yield omq_measure_baseline(const struct omq_dataset *data) {
    return measure_attack(&(struct run){.data = data});
}

static void free_all(struct omq_buf *buffers, size_t count) {
    for (size_t i = 0; i < count; i++)
        omq_buf_free(&buffers[i]);
    free(buffers);
}

struct omq_measures omq_measure(const struct omq_scheme *scheme, const struct omq_dataset *data,
                                size_t matched, struct omq_rng rng) {
    struct run r = {scheme, data, rng, OMQ_MIN(matched, data->event_count)};
    r.events = omq_alloc(data->event_count, sizeof *r.events);
    r.filters = omq_alloc(data->filter_count, sizeof *r.filters);
    r.hits.items = omq_alloc(data->filter_count, sizeof *r.hits.items);
    start_sides(&r);
    measure_sealing(&r);
    measure_matching(&r);
    r.result.recovered = measure_attack(&r);
    measure_key_change(&r);
    stop_sides(&r);
    free(r.hits.items);
    free_all(r.filters, data->filter_count);
    free_all(r.events, data->event_count);
    return r.result;
}
