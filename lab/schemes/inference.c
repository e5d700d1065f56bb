#include "lab/schemes/inference.h"

#include <math.h>

struct omq_leakage omq_leakage_of(const struct omq_dataset *data, const struct omq_buf *events,
                                  const struct omq_buf *filters) {
    struct omq_leakage leak = {&data->domain,
                               events,
                               filters,
                               data->event_count,
                               data->filter_count,
                               data->events[0],
                               .sample_count = data->sample_count};
    for (size_t a = 0; a < data->domain.count; a++) {
        leak.sample[a] = omq_alloc(data->sample_count, sizeof(uint64_t));
        for (size_t i = 0; i < data->sample_count; i++)
            leak.sample[a][i] = data->sample[i].values[a];
        qsort(leak.sample[a], data->sample_count, sizeof(uint64_t), omq_compare_u64);
    }
    return leak;
}

void omq_leakage_free(struct omq_leakage *leak) {
    for (size_t a = 0; a < OMQ_DOMAIN_MAX; a++)
        free(leak->sample[a]);
}

static size_t count_below(const uint64_t *sorted, size_t count, uint64_t value) {
    size_t low = 0;
    while (low < count) {
        size_t middle = low + (count - low) / 2;
        if (sorted[middle] < value)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

size_t omq_leakage_count(const struct omq_leakage *leak, size_t attribute, uint64_t start,
                         unsigned bits) {
    return count_below(leak->sample[attribute], leak->sample_count, start + ((uint64_t)1 << bits)) -
           count_below(leak->sample[attribute], leak->sample_count, start);
}

struct tally {
    uint64_t value; /* first, so that omq_compare_u64 orders tallies too */
    size_t count;
    uint64_t meaning;
};

static int commonest_first(const void *a, const void *b) {
    const struct tally *x = a, *y = b;
    return x->count != y->count ? (x->count < y->count) - (x->count > y->count)
                                : omq_compare_u64(a, b);
}

/* The distinct values, commonest first, without `except` if that is given. */
static struct tally *rank(const uint64_t *sorted, size_t count, const uint64_t *except,
                          size_t *len) {
    struct tally *tallies = omq_alloc(count, sizeof *tallies);
    *len = 0;
    for (size_t i = 0; i < count; i++) {
        if (except && sorted[i] == *except)
            continue;
        if (*len == 0 || tallies[*len - 1].value != sorted[i])
            tallies[(*len)++].value = sorted[i];
        tallies[*len - 1].count++;
    }
    qsort(tallies, *len, sizeof *tallies, commonest_first);
    return tallies;
}

void omq_guess_blindly(const struct omq_leakage *leak, struct omq_plain_event *guesses) {
    for (size_t a = 0; a < leak->domain->count; a++) {
        size_t len = 0;
        struct tally *values = rank(leak->sample[a], leak->sample_count, NULL, &len);
        for (size_t i = 0; i < leak->event_count; i++)
            guesses[i].values[a] = values[0].value;
        free(values);
    }
}

void omq_guess_by_frequency(const struct omq_leakage *leak, size_t attribute,
                            const uint64_t *labels, struct omq_plain_event *guesses) {
    uint64_t known = leak->first.values[attribute];
    uint64_t *sorted = omq_dup(labels, leak->event_count * sizeof *labels);
    qsort(sorted, leak->event_count, sizeof *sorted, omq_compare_u64);
    size_t seen_len = 0, value_len = 0;
    struct tally *seen = rank(sorted, leak->event_count, &labels[0], &seen_len);
    struct tally *values = rank(leak->sample[attribute], leak->sample_count, &known, &value_len);
    seen_len = OMQ_MIN(seen_len, value_len);
    for (size_t i = 0; i < seen_len; i++)
        seen[i].meaning = values[i].value;
    qsort(seen, seen_len, sizeof *seen, omq_compare_u64);
    for (size_t i = 0; i < leak->event_count; i++) {
        const struct tally *found =
            bsearch(&labels[i], seen, seen_len, sizeof *seen, omq_compare_u64);
        if (found || labels[i] == labels[0])
            guesses[i].values[attribute] = found ? found->meaning : known;
    }
    free(values);
    free(seen);
    free(sorted);
}

void omq_guess_by_offsets(const struct omq_leakage *leak, size_t attribute, const int64_t *offsets,
                          double *misfit, struct omq_plain_event *guesses) {
    size_t count = leak->event_count;
    uint64_t shift = leak->first.values[attribute] - (uint64_t)offsets[0];
    uint64_t *values = omq_alloc(count, sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = (uint64_t)offsets[i] + shift;
    qsort(values, count, sizeof *values, omq_compare_u64);
    double distance = values[count - 1] <= leak->domain->last[attribute] ? 0 : INFINITY;
    for (size_t i = 0; i < count; i++) {
        uint64_t quantile = leak->sample[attribute][i * leak->sample_count / count];
        distance += fabs((double)values[i] - (double)quantile);
    }
    free(values);
    if (distance >= *misfit)
        return;
    *misfit = distance;
    for (size_t i = 0; i < count; i++)
        guesses[i].values[attribute] = (uint64_t)offsets[i] + shift;
}
