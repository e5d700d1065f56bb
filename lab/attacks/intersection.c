/* The intersection attack compares when a subscription is alive with when each link is up.
 * A gateway opens a fresh mailbox each time it starts, but the token links them all. */
#include <math.h>

#include "lab/attacks/flow.h"

#define ABSENT 1e-6   /* the likelihood that a mailbox is used while its gateway is off */
#define UNTIMELY 1e-4 /* and that it starts or stops apart from its link */

/* Bounds, in seconds, that follow from the design. */
struct timetable {
    double soonest, latest; /* from a gateway sending a request to the matcher getting it */
    double opening;         /* from a link coming up to the first request leaving */
    double pause;           /* between a mailbox's requests */
    /* A gateway that has never been online needs a reply, with the matcher's clock, before it can
     * subscribe. That puts off its first mailbox by `first_wait`, and at most `first_slack` more.
     */
    double first_wait, first_slack;
};

struct lifetime {
    double first, last; /* when the matcher saw the mailbox */
    bool ended;
};

/* The longest that a threshold or pool mix is likely to keep a packet, from how often it flushed.
 */
static double longest_wait(const struct omq_view *view, const struct omq_puzzle *puzzle) {
    const struct omq_design *design = &view->design;
    struct omq_flow flow;
    omq_flow_open(&flow, view, puzzle, OMQ_LANE_PUBLISH);
    double between = (puzzle->until - puzzle->from) / flow.span;
    omq_flow_close(&flow);
    return between * (design->kind == OMQ_DESIGN_POOL ? 2 + flow.reach / 2 : 2);
}

static struct timetable timetable_of(const struct omq_view *view, const struct omq_puzzle *puzzle) {
    const struct omq_design *design = &view->design;
    double delay = omq_seconds(design->params.delay), period = 1 / design->params.rate;
    double link = 2 * omq_seconds(design->links.latency) + 8 * omq_seconds(design->links.jitter);
    double warm_up = omq_seconds(design->warm_up), lead = omq_seconds(design->params.lead);
    switch (design->kind) {
    case OMQ_DESIGN_STEADY:
        return (struct timetable){
            OMQ_CASCADE_LEN * delay, OMQ_CASCADE_LEN * delay + lead + link, warm_up + period,
            period,
            ((double)(omq_params_round_trip(&design->params) / omq_params_period(&design->params)) -
             floor(lead / period)) *
                period};
    case OMQ_DESIGN_EAGER:
        return (struct timetable){
            0, 12 * delay + 4 * link, warm_up, omq_seconds(OMQ_FETCH_HOLD) + 24 * delay + 8 * link,
            .first_slack = period + omq_seconds(omq_params_round_trip(&design->params))};
    case OMQ_DESIGN_TOR:
        return (struct timetable){0, link};
    case OMQ_DESIGN_POISSON:
        return (struct timetable){0, 8 * delay + 2 * link};
    default:
        return (struct timetable){0, longest_wait(view, puzzle) + 2 * link};
    }
}

static struct lifetime lifetime_of(const struct omq_view *view, const struct omq_pseudonym *mailbox,
                                   const struct timetable *times, double until) {
    struct lifetime lifetime = {INFINITY, -INFINITY};
    bool goes_on = false;
    for (size_t lane = OMQ_LANE_PUBLISH; lane <= OMQ_LANE_FETCH; lane++) {
        struct omq_packet_samples requests = omq_packet_samples_of(&mailbox->lanes[lane]);
        for (size_t i = 0; i < requests.len; i++) {
            goes_on |= requests.items[i].seconds > until;
            lifetime.first = fmin(lifetime.first, requests.items[i].seconds);
            if (requests.items[i].seconds <= until)
                lifetime.last = fmax(lifetime.last, requests.items[i].seconds);
        }
    }
    if (omq_design_is_product(&view->design)) {
        lifetime.ended = lifetime.last + times->pause + times->latest - times->soonest < until;
    } else {
        lifetime.ended = mailbox->closed && !goes_on;
        lifetime.last = lifetime.ended ? lifetime.last : fmax(lifetime.last, until);
    }
    return lifetime;
}

/* A time for which a link was up, less any wait at its start. */
struct session {
    double up, down;
    double due; /* by when the matcher must have seen its mailbox */
};

static struct session session_at(const struct omq_gateway_view *gateway, size_t index,
                                 const struct timetable *times) {
    struct omq_online_period period = OMQ_ITEMS(struct omq_online_period, gateway->sessions)[index];
    double up = period.up + (index == 0 ? times->first_wait : 0);
    double slack = index == 0 ? times->first_slack : 0;
    return (struct session){up, period.down, up + slack + times->opening + times->latest};
}

/* The log-likelihood that a session of a link is the one in which the mailbox lived. */
static double fit(struct session session, struct lifetime lifetime, const struct timetable *times,
                  double from) {
    double since = lifetime.first < from ? from : lifetime.first - times->soonest;
    if (session.up > since || session.down < lifetime.last - times->latest)
        return log(ABSENT);
    bool starts = lifetime.first < from || lifetime.first <= session.due;
    bool stops = !lifetime.ended || session.down <= lifetime.last - times->soonest + times->pause;
    return fmax(log(ABSENT), (starts ? 0 : log(UNTIMELY)) + (stops ? 0 : log(UNTIMELY)));
}

/* A link that was up for long enough must have had one of the mailboxes. */
static bool lacks_mailbox(struct session session, const struct omq_buf *lifetimes,
                          const struct omq_puzzle *puzzle) {
    if (session.due >= fmin(session.down, puzzle->until) || session.down < puzzle->from)
        return false;
    for (size_t i = 0; i < OMQ_LENGTH(struct lifetime, *lifetimes); i++) {
        struct lifetime lifetime = OMQ_ITEMS(struct lifetime, *lifetimes)[i];
        if (lifetime.first >= session.up && lifetime.first <= session.due)
            return false;
    }
    return session.up >= puzzle->from;
}

static double compare(const struct omq_gateway_view *gateway, const struct omq_buf *lifetimes,
                      const struct timetable *times, const struct omq_puzzle *puzzle) {
    size_t count = OMQ_LENGTH(struct omq_online_period, gateway->sessions);
    double total = 0;
    for (size_t i = 0; i < OMQ_LENGTH(struct lifetime, *lifetimes); i++) {
        double best = log(ABSENT);
        for (size_t s = 0; s < count; s++)
            best = fmax(best, fit(session_at(gateway, s, times),
                                  OMQ_ITEMS(struct lifetime, *lifetimes)[i], times, puzzle->from));
        total += best;
    }
    for (size_t s = 0; s < count; s++)
        total +=
            lacks_mailbox(session_at(gateway, s, times), lifetimes, puzzle) ? log(UNTIMELY) : 0;
    return total;
}

static void infer(const struct omq_view *view, const struct omq_puzzle *puzzle, double *logs) {
    const struct omq_mention *all = OMQ_ITEMS(struct omq_mention, view->subscriptions);
    struct timetable times = timetable_of(view, puzzle);
    struct omq_buf lifetimes = {0};
    for (size_t i = 0; i < OMQ_LENGTH(struct omq_mention, view->subscriptions); i++) {
        if (all[i].token != puzzle->token || all[i].seconds > puzzle->until)
            continue;
        struct lifetime lifetime = lifetime_of(view, all[i].by, &times, puzzle->until);
        if (lifetime.last >= puzzle->from)
            omq_buf_put(&lifetimes, &lifetime, sizeof lifetime);
    }
    /* A link that is not watched fits as well as the watched ones do on average, or else not at
     * all. */
    double sum = log(UNTIMELY), watched = 1;
    for (size_t g = 0; g < view->gateway_count; g++) {
        if (!view->gateways[g].watched)
            continue;
        logs[g] = compare(&view->gateways[g], &lifetimes, &times, puzzle);
        sum = omq_log_sum(sum, logs[g]);
        watched++;
    }
    for (size_t g = 0; g < view->gateway_count; g++)
        if (!view->gateways[g].watched)
            logs[g] = sum - log(watched);
    omq_buf_free(&lifetimes);
}

const struct omq_attack omq_attack_intersection = {
    .name = "intersection",
    .summary = "As gateways come and go, an observer and the matcher compare when a subscription "
               "is alive with when each link is up.",
    .targets = 1U << OMQ_TARGET_SUBSCRIBER,
    .defaults = "[scenario]\nduration = 4min\n[network]\nrate = 0.2\n"
                "[workload]\nonline = 0.6\nsession = 2min\ninterval = 30s\n",
    .analysis = &(const struct omq_analysis){.needs = OMQ_POWER_MATCHER, .infer = infer},
};
