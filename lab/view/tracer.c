#include "lab/view/tracer.h"

#include <math.h>

#include "crypto/table.h"

#define OPEN_BATCHES 64

/* A packet that is being followed. Before the hidden part of the path, `lane` holds its sample,
 * which still lacks the time of entering that part. After it, the label carries the time of
 * leaving. */
struct label {
    uint64_t mark;
    struct omq_buf *lane;
    size_t index;
    double at;
    uint32_t rank;
    UT_hash_handle hh;
};

struct named {
    uint64_t name;
    struct omq_pseudonym pseudonym;
    UT_hash_handle hh;
};

struct batch {
    double at;
    uint32_t count;
};

struct omq_tracer {
    struct omq_view *view;
    struct label *labels;
    struct named *names;
    double packets; /* numbers them, if nothing is hidden */
    struct {
        omq_time last;
        double count;
    } flushes[2]; /* by direction */
    struct batch entering[OPEN_BATCHES], leaving[OMQ_PLACE_MATCHER + 1][OPEN_BATCHES];
    struct omq_packet_sample arrival; /* the matcher's last */
    enum omq_lane arrival_lane;
};

struct omq_tracer *omq_tracer_new(struct omq_view *view) {
    struct omq_tracer *t = omq_alloc(1, sizeof *t);
    t->view = view;
    t->arrival.at = NAN;
    return t;
}

void omq_tracer_free(struct omq_tracer *t) {
    OMQ_TABLE_FREE_ALL(t->labels);
    struct named *named = t->names;
    HASH_CLEAR(hh, t->names);
    for (struct named *next; named; named = next) {
        next = named->hh.next;
        for (size_t lane = 0; lane < OMQ_LANES; lane++)
            omq_buf_free(&named->pseudonym.lanes[lane]);
        omq_buf_free(&named->pseudonym.segments);
        free(named);
    }
    free(t);
}

/* Marks and names are random already, and so serve as their own hashes. */
struct omq_pseudonym *omq_tracer_pseudonym(struct omq_tracer *t, uint64_t name) {
    struct named *named = NULL;
    HASH_FIND_BYHASHVALUE(hh, t->names, &name, sizeof name, (unsigned)name, named);
    if (!named) {
        named = omq_alloc(1, sizeof *named);
        named->name = name;
        HASH_ADD_BYHASHVALUE(hh, t->names, name, sizeof name, (unsigned)name, named);
    }
    return &named->pseudonym;
}

static struct label *find(const struct omq_tracer *t, uint64_t mark) {
    struct label *label = NULL;
    HASH_FIND_BYHASHVALUE(hh, t->labels, &mark, sizeof mark, (unsigned)mark, label);
    return label;
}

static struct label *keep(struct omq_tracer *t, struct label value, uint64_t mark) {
    struct label *label = omq_realloc(NULL, 1, sizeof *label);
    *label = value;
    label->mark = mark;
    HASH_ADD_BYHASHVALUE(hh, t->labels, mark, sizeof mark, (unsigned)mark, label);
    return label;
}

static enum omq_lane lane_of(const struct omq_observation *s) {
    bool small = s->size == OMQ_SMALL_PACKET;
    if (s->reply)
        return small ? OMQ_LANE_ACK : OMQ_LANE_EVENTS;
    return small ? OMQ_LANE_FETCH : OMQ_LANE_PUBLISH;
}

static omq_time elapsed(const struct omq_tracer *t, const struct omq_observation *s) {
    return omq_time_since(s->time, t->view->origin);
}

/* The last round whose packets were due, by the time of the observation, to leave the party that
 * made it; or to leave the party `back` places before that one. */
static double last_round(const struct omq_tracer *t, const struct omq_observation *s,
                         uint32_t back) {
    const struct omq_params *params = &t->view->design.params;
    uint32_t step = (s->reply ? 2 * OMQ_PLACE_MATCHER - s->place : s->place) - back;
    double offset = (double)(step * params->delay);
    if (step == 0 && lane_of(s) == OMQ_LANE_FETCH)
        offset = -(double)params->lead;
    return floor(((double)elapsed(t, s) - offset) / (double)omq_params_period(params));
}

/* When a packet left the party that sent it: this one, or for an arrival the one before. */
static double left_at(const struct omq_tracer *t, const struct omq_observation *s) {
    if (t->view->clock == OMQ_BY_ROUND)
        return last_round(t, s, s->kind == OMQ_SAW_ARRIVAL);
    return t->view->clock == OMQ_BY_FLUSH ? t->flushes[s->reply].count : omq_seconds(elapsed(t, s));
}

/* The earliest that a packet can leave the party where it has just arrived. */
static double entered_at(const struct omq_tracer *t, const struct omq_observation *s,
                         double before) {
    if (t->view->clock == OMQ_BY_ROUND)
        return fmax(before, last_round(t, s, 0) + 1);
    return left_at(t, s) + (t->view->clock == OMQ_BY_FLUSH);
}

static uint32_t next_rank(const struct omq_tracer *t, struct batch *batches,
                          const struct omq_observation *s, double at) {
    if (t->view->clock != OMQ_BY_ROUND || lane_of(s) != OMQ_LANE_FETCH)
        return 0;
    struct batch *batch = &batches[(size_t)fabs(at) % OPEN_BATCHES];
    if (batch->at != at)
        *batch = (struct batch){at, 0};
    return ++batch->count;
}

static struct omq_packet_sample *sample_of(const struct label *label) {
    return &OMQ_ITEMS(struct omq_packet_sample, *label->lane)[label->index];
}

static struct label *begin(struct omq_tracer *t, const struct omq_observation *s,
                           struct omq_buf *lanes) {
    struct omq_buf *lane = &lanes[lane_of(s)];
    struct label label = {.lane = lane, .index = OMQ_LENGTH(struct omq_packet_sample, *lane)};
    struct omq_packet_sample sample = {NAN, (float)omq_seconds(elapsed(t, s))};
    omq_buf_put(lane, &sample, sizeof sample);
    return keep(t, label, s->mark);
}

static struct label emerge(struct omq_tracer *t, const struct omq_observation *s) {
    double at = left_at(t, s);
    return (struct label){.at = at, .rank = next_rank(t, t->leaving[s->place], s, at)};
}

static void see_send(struct omq_tracer *t, const struct omq_observation *s) {
    const struct omq_view *view = t->view;
    if (s->place == 1 && t->flushes[s->reply].last != s->time) {
        t->flushes[s->reply].last = s->time;
        t->flushes[s->reply].count++;
    }
    struct label *label = s->place == OMQ_PLACE_GATEWAY
                              ? begin(t, s, view->gateways[s->gateway].lanes)
                              : find(t, s->mark);
    if (!label) {
        keep(t, emerge(t, s), s->mark);
    } else if (label->lane) {
        /* An observer who will see it arrive does not count it before then. */
        bool will_see = view->adversary.observer == OMQ_OBSERVER_GLOBAL && view->hidden_mixes > 0;
        label->at = left_at(t, s);
        sample_of(label)->at = will_see ? NAN : label->at;
    }
}

/* The sample of a packet that has reached the end of its path. */
static struct omq_packet_sample finish(struct omq_tracer *t, const struct omq_observation *s,
                                       struct label label) {
    if (t->view->clock == OMQ_BY_PACKET) {
        label.at = ++t->packets;
        if (label.lane)
            sample_of(&label)->at = label.at;
    }
    return (struct omq_packet_sample){label.at, (float)omq_seconds(elapsed(t, s)), label.rank};
}

static void see_arrival(struct omq_tracer *t, const struct omq_observation *s) {
    struct label *found = find(t, s->mark);
    struct label label = found ? *found : emerge(t, s);
    if (found) {
        HASH_DELETE(hh, t->labels, found);
        free(found);
    }
    if (s->place == OMQ_PLACE_GATEWAY) {
        struct omq_packet_sample sample = finish(t, s, label);
        omq_buf_put(&t->view->gateways[s->gateway].lanes[lane_of(s)], &sample, sizeof sample);
    } else if (s->place == OMQ_PLACE_MATCHER) {
        t->arrival = finish(t, s, label);
        t->arrival_lane = lane_of(s);
    } else if (s->name != 0) {
        keep(t, label, s->name);
    } else if (label.lane) {
        sample_of(&label)->at = entered_at(t, s, label.at);
        sample_of(&label)->rank = next_rank(t, t->entering, s, sample_of(&label)->at);
    }
}

static void see_request(struct omq_tracer *t, const struct omq_observation *s) {
    struct omq_pseudonym *p = omq_tracer_pseudonym(t, s->name);
    omq_buf_put(&p->lanes[t->arrival_lane], &t->arrival, sizeof t->arrival);
    size_t through = OMQ_MIN(s->value, OMQ_LENGTH(struct omq_segment, p->segments));
    for (; p->acknowledged < through; p->acknowledged++)
        OMQ_ITEMS(struct omq_segment, p->segments)[p->acknowledged].acknowledged = t->arrival.at;
}

static void see_reply(struct omq_tracer *t, const struct omq_observation *s) {
    struct omq_pseudonym *p = omq_tracer_pseudonym(t, s->name);
    struct omq_segment segment = {left_at(t, s), NAN};
    begin(t, s, p->lanes);
    if (s->value == OMQ_LENGTH(struct omq_segment, p->segments) + 1)
        omq_buf_put(&p->segments, &segment, sizeof segment);
}

void omq_tracer_see(struct omq_tracer *t, const struct omq_observation *s) {
    if (s->kind == OMQ_SAW_SEND)
        see_send(t, s);
    else if (s->kind == OMQ_SAW_ARRIVAL)
        see_arrival(t, s);
    else if (s->kind == OMQ_SAW_REQUEST)
        see_request(t, s);
    else if (s->kind == OMQ_SAW_REPLY)
        see_reply(t, s);
}

static int by_at(const void *a, const void *b) {
    const struct omq_packet_sample *x = a, *y = b;
    if (x->at != y->at)
        return x->at < y->at ? -1 : 1;
    return (x->seconds > y->seconds) - (x->seconds < y->seconds);
}

static void tidy(struct omq_buf lanes[static OMQ_LANES]) {
    for (struct omq_buf *lane = lanes; lane < lanes + OMQ_LANES; lane++) {
        struct omq_packet_sample *samples = OMQ_ITEMS(struct omq_packet_sample, *lane);
        size_t kept = 0;
        for (size_t i = 0; i < OMQ_LENGTH(struct omq_packet_sample, *lane); i++)
            if (!isnan(samples[i].at))
                samples[kept++] = samples[i];
        lane->len = kept * sizeof *samples;
        if (kept > 1)
            qsort(samples, kept, sizeof *samples, by_at);
    }
}

void omq_tracer_finish(struct omq_tracer *t) {
    for (size_t g = 0; g < t->view->gateway_count; g++)
        tidy(t->view->gateways[g].lanes);
    for (struct named *named = t->names; named; named = named->hh.next)
        tidy(named->pseudonym.lanes);
}
