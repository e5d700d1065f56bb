#include "mixnet/client/lag.h"

#define MAX_SAMPLES 512
#define LEAST_SPACING (500 * OMQ_MS)

struct sample {
    uint64_t head;
    omq_time time;
};

static struct sample *samples_of(const struct omq_lag *lag) {
    return (struct sample *)(void *)lag->samples.data;
}

static size_t count_of(const struct omq_lag *lag) {
    return lag->samples.len / sizeof(struct sample);
}

static size_t reached(const struct omq_lag *lag, uint64_t cursor) {
    size_t count = 0;
    while (count < count_of(lag) && samples_of(lag)[count].head <= cursor)
        count++;
    return count;
}

static void thin_out(struct omq_lag *lag) {
    for (size_t i = 0; i < MAX_SAMPLES / 2; i++)
        samples_of(lag)[i] = samples_of(lag)[2 * i];
    lag->samples.len /= 2;
    lag->spacing *= 2;
}

void omq_lag_note(struct omq_lag *lag, uint64_t head, uint64_t cursor, omq_time now) {
    size_t done = reached(lag, cursor);
    if (done > 0 || head <= cursor)
        lag->complete_at = head <= cursor ? now : samples_of(lag)[done - 1].time;
    omq_buf_drop(&lag->samples, done * sizeof(struct sample));
    size_t count = count_of(lag);
    if (count == 0)
        lag->spacing = LEAST_SPACING;
    if (head <= cursor || (count > 0 && now < samples_of(lag)[count - 1].time + lag->spacing))
        return;
    if (count == MAX_SAMPLES)
        thin_out(lag);
    omq_buf_put(&lag->samples, &(struct sample){head, now}, sizeof(struct sample));
}

omq_time omq_lag_read(const struct omq_lag *lag, uint64_t cursor, omq_time started, omq_time now) {
    size_t done = reached(lag, cursor);
    return now - OMQ_MAX(started, done > 0 ? samples_of(lag)[done - 1].time : lag->complete_at);
}

void omq_lag_clear(struct omq_lag *lag) {
    omq_buf_free(&lag->samples);
    *lag = (struct omq_lag){0};
}
