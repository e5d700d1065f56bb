#include "mixnet/client/course.h"

/* Hops 0 to OMQ_CASCADE_LEN - 1 are the mixes, and the next is the matcher. */
static const struct omq_node *node_at(const struct omq_course *course, size_t hop) {
    const struct omq_cascade *cascade = &course->plan->cascades[course->cascade];
    return &course->directory->nodes[hop < OMQ_CASCADE_LEN ? cascade->mixes[hop]
                                                           : cascade->matchers[course->matcher]];
}

static void remember(struct omq_course *course) {
    memcpy(course->entry_id, node_at(course, 0)->id, OMQ_ID_LEN);
    memcpy(course->matcher_id, node_at(course, OMQ_CASCADE_LEN)->id, OMQ_ID_LEN);
}

static bool find_cascade(struct omq_course *course) {
    for (course->cascade = 0; course->cascade < course->plan->cascade_count; course->cascade++)
        if (memcmp(node_at(course, 0)->id, course->entry_id, OMQ_ID_LEN) == 0)
            return true;
    return false;
}

void omq_course_resolve(struct omq_course *course, const struct omq_directory *directory,
                        omq_time now, struct omq_rng rng) {
    course->directory = directory;
    course->plan = directory ? omq_directory_plan(directory, now) : NULL;
    if (!course->plan || course->plan->cascade_count == 0) {
        course->plan = NULL;
        return;
    }
    if (!find_cascade(course))
        course->cascade = omq_rng_below(rng, course->plan->cascade_count);
    course->matcher = course->plan->cascades[course->cascade].matcher_count - 1;
    while (course->matcher > 0 &&
           memcmp(node_at(course, OMQ_CASCADE_LEN)->id, course->matcher_id, OMQ_ID_LEN) != 0)
        course->matcher--;
    remember(course);
}

void omq_course_advance(struct omq_course *course, bool skip_cascade) {
    if (skip_cascade ||
        ++course->matcher == course->plan->cascades[course->cascade].matcher_count) {
        course->cascade = (course->cascade + 1) % course->plan->cascade_count;
        course->matcher = 0;
    }
    remember(course);
}

const struct omq_node *omq_course_entry(const struct omq_course *course) {
    return course->plan ? node_at(course, 0) : NULL;
}

bool omq_course_has_keys(const struct omq_course *course, omq_time start) {
    for (size_t hop = 0; hop <= OMQ_CASCADE_LEN; hop++)
        if (!omq_node_key(node_at(course, hop), omq_params_epoch_at(&course->plan->params, start)))
            return false;
    return true;
}

static const uint8_t nowhere[OMQ_ID_LEN];

struct timetable {
    const struct omq_course *course;
    struct omq_rng rng;
    omq_time start;
    omq_time elapsed;
};

static void add_hop(struct timetable *t, struct omq_path *path, size_t hop,
                    enum omq_route_command command, const uint8_t *next) {
    const struct omq_params *params = &t->course->plan->params;
    struct omq_route route = {.command = command};
    if (params->pace == OMQ_PACE_STEADY) {
        t->elapsed += params->delay;
        route.time = t->start + t->elapsed;
    } else if (command != OMQ_ROUTE_ANSWER) {
        route.time =
            omq_time_min(omq_rng_exponential(t->rng, params->delay), omq_params_max_wait(params));
        t->elapsed += route.time;
    }
    memcpy(route.next, next, OMQ_ID_LEN);
    path->hops[path->len].key = omq_node_key(node_at(t->course, hop), path->epoch);
    path->hops[path->len++].route = route;
}

enum omq_err omq_course_wrap(const struct omq_course *course, const struct omq_suite *suite,
                             struct omq_rng rng, omq_time start, struct omq_request *request,
                             struct omq_flight *flight, struct omq_buf *packet) {
    const struct omq_params *params = &course->plan->params;
    struct timetable t = {course, rng, start, 0};
    struct omq_path out = {.epoch = omq_params_epoch_at(params, start)}, back = out;
    size_t len = flight->fetch_slot ? OMQ_SMALL_PACKET : params->packet;
    for (size_t hop = 0; hop < OMQ_CASCADE_LEN; hop++)
        add_hop(&t, &out, hop, OMQ_ROUTE_FORWARD, node_at(course, hop + 1)->id);
    add_hop(&t, &out, OMQ_CASCADE_LEN, OMQ_ROUTE_ANSWER, nowhere);
    for (size_t hop = OMQ_CASCADE_LEN - 1; hop > 0; hop--)
        add_hop(&t, &back, hop, OMQ_ROUTE_BACK, node_at(course, hop - 1)->id);
    add_hop(&t, &back, 0, OMQ_ROUTE_DELIVER, course->link);
    flight->planned = t.elapsed;

    memcpy(request->reply_block.first_hop, node_at(course, OMQ_CASCADE_LEN - 1)->id, OMQ_ID_LEN);
    enum omq_err err =
        omq_sphinx_reply_block(suite, &request->reply_block, &flight->secret, &back, rng);
    if (!err) {
        omq_request_write(packet, len, request);
        err = omq_sphinx_wrap(suite, packet->data, len, &out, rng);
    }
    omq_wipe(&request->reply_block, sizeof request->reply_block);
    return err;
}
