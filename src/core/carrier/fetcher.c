#include "core/carrier/fetcher.h"

#define ARRIVED 0

static omq_time *missing(struct omq_fetcher *f, uint64_t number) {
    omq_time *ask_at = &f->ask_at[number % OMQ_WINDOW];
    return number >= f->received && number < f->made && *ask_at != ARRIVED ? ask_at : NULL;
}

omq_time omq_fetcher_deadline(const struct omq_fetcher *f) {
    omq_time first = OMQ_NEVER;
    for (uint64_t n = f->received; n < f->made; n++)
        if (f->ask_at[n % OMQ_WINDOW] != ARRIVED)
            first = omq_time_min(first, f->ask_at[n % OMQ_WINDOW]);
    return first;
}

void omq_fetcher_next(struct omq_fetcher *f, uint64_t consumed, omq_time now,
                      struct omq_request *request, struct omq_flight *flight) {
    request->kind = OMQ_REQUEST_FETCH;
    request->number = OMQ_MIN(f->received, consumed);
    for (uint64_t n = f->received; n < f->made && !request->detail; n++) {
        omq_time *ask_at = missing(f, n);
        if (ask_at && *ask_at <= now) {
            *ask_at = OMQ_NEVER;
            request->detail = n + 1;
        }
    }
    flight->number = request->detail;
}

void omq_fetcher_settle(struct omq_fetcher *f, const struct omq_flight *flight, omq_time retry_at) {
    const struct omq_reply *reply = &flight->reply;
    omq_time *ask_at = missing(f, flight->number - 1);
    if (ask_at && !flight->settled)
        *ask_at = flight->sent_at;
    for (; f->made < reply->count && f->made - f->received < OMQ_WINDOW; f->made++)
        f->ask_at[f->made % OMQ_WINDOW] = retry_at;
    if (reply->data.len > 0 && (ask_at = missing(f, reply->detail)))
        *ask_at = ARRIVED;
    while (f->received < f->made && !missing(f, f->received))
        f->received++;
}
