#include "lab/schemes/workload.h"

#include <math.h>

enum { SYMBOL, PRICE, VOLUME };
#define SYMBOLS 100
#define LAST_PRICE 16383
#define LAST_VOLUME 255
#define MEAN_VOLUME 40

unsigned omq_domain_bits(const struct omq_domain *domain, size_t attribute) {
    unsigned bits = 1;
    while (bits < 64 && domain->last[attribute] >> bits)
        bits++;
    return bits;
}

bool omq_box_holds(const struct omq_box *box, const struct omq_plain_event *event) {
    for (size_t a = 0; a < OMQ_DOMAIN_MAX; a++)
        if (box->tests[a] && (event->values[a] < box->low[a] || event->values[a] > box->high[a]))
            return false;
    return true;
}

/* From 0 to below `end`, with n about as likely as 1 / (n + 1): Zipf's law. */
static uint64_t log_uniform(struct omq_rng rng, uint64_t end) {
    return OMQ_MIN((uint64_t)pow((double)end + 1, omq_rng_unit(rng)) - 1, end - 1);
}

static struct omq_plain_event *draw_quotes(const struct omq_plain_event *usual, size_t count,
                                           struct omq_rng rng) {
    struct omq_plain_event *quotes = omq_alloc(count, sizeof *quotes);
    for (size_t i = 0; i < count; i++) {
        quotes[i] = usual[log_uniform(rng, SYMBOLS)];
        double swing = omq_rng_unit(rng);
        swing -= omq_rng_unit(rng);
        double price = (double)quotes[i].values[PRICE] * (1 + swing / 10);
        uint64_t volume = omq_rng_exponential(rng, MEAN_VOLUME);
        quotes[i].values[PRICE] = OMQ_MIN((uint64_t)price, LAST_PRICE);
        quotes[i].values[VOLUME] = OMQ_MIN(volume, LAST_VOLUME);
    }
    return quotes;
}

void omq_dataset_make_quotes(struct omq_dataset *data, size_t count, struct omq_rng rng) {
    data->domain =
        (struct omq_domain){3, {SYMBOLS - 1, LAST_PRICE, LAST_VOLUME}, {[SYMBOL] = true}};
    /* By popularity, of which a symbol's number says nothing. */
    struct omq_plain_event usual[SYMBOLS] = {0};
    for (size_t i = 0; i < SYMBOLS; i++) {
        size_t place = omq_rng_below(rng, i + 1);
        usual[i] = usual[place];
        usual[place] = (struct omq_plain_event){{i, 1000 + omq_rng_below(rng, LAST_PRICE - 3000)}};
    }
    data->events = draw_quotes(usual, count, rng);
    data->sample = draw_quotes(usual, count, rng);
    data->event_count = data->sample_count = count;
}

static struct omq_box draw_filter(const struct omq_dataset *data, struct omq_rng rng) {
    const struct omq_domain *domain = &data->domain;
    const struct omq_plain_event *centre = &data->sample[omq_rng_below(rng, data->sample_count)];
    size_t certain = omq_rng_below(rng, domain->count);
    struct omq_box box = {0};
    for (size_t a = 0; a < domain->count; a++) {
        if (a != certain && omq_rng_unit(rng) >= (domain->category[a] ? 0.9 : 0.6))
            continue;
        uint64_t value = centre->values[a], last = domain->last[a];
        uint64_t reach = domain->category[a] ? 0 : log_uniform(rng, last / 8 + 1);
        box.tests[a] = true;
        box.low[a] = value - OMQ_MIN(reach, value);
        box.high[a] = value + OMQ_MIN(reach, last - value);
    }
    return box;
}

void omq_dataset_make_filters(struct omq_dataset *data, size_t count, struct omq_rng rng) {
    data->filters = omq_alloc(count, sizeof *data->filters);
    data->filter_count = count;
    for (size_t i = 0; i < count; i++)
        data->filters[i] = draw_filter(data, rng);
}

void omq_dataset_free(struct omq_dataset *data) {
    free(data->events);
    free(data->sample);
    free(data->filters);
}
