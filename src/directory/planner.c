#include "directory/planner.h"

#define VACANT SIZE_MAX

struct planner {
    const struct omq_planner_input *input;
    struct omq_directory *out; /* its first nodes are those of the input */
    bool *placed;              /* for each of those */
};

/* Where a node of the previous document stands in the new one. One that is leaving is added. */
static size_t keep_node(struct planner *p, size_t previous_index) {
    const struct omq_node *node = &p->input->previous->nodes[previous_index];
    const struct omq_node *found = omq_document_find(p->out, node->id);
    if (found && found->role == node->role)
        return (size_t)(found - p->out->nodes);
    if (found) {
        /* Registered again in another role: it keeps the old one until it has left. */
        size_t index = (size_t)(found - p->out->nodes);
        p->out->nodes[index] = *node;
        return index;
    }
    p->out->nodes[p->out->node_count] = *node;
    return p->out->node_count++;
}

static struct omq_plan keep_plan(struct planner *p, const struct omq_plan *old) {
    struct omq_plan plan = *old;
    plan.cascades = omq_alloc(old->cascade_count + 1, sizeof *plan.cascades);
    for (size_t i = 0; i < old->cascade_count; i++) {
        struct omq_cascade *cascade = &plan.cascades[i];
        for (size_t j = 0; j < OMQ_CASCADE_LEN; j++)
            cascade->mixes[j] = keep_node(p, old->cascades[i].mixes[j]);
        cascade->matcher_count = old->cascades[i].matcher_count;
        for (size_t j = 0; j < cascade->matcher_count; j++)
            cascade->matchers[j] = keep_node(p, old->cascades[i].matchers[j]);
    }
    return plan;
}

static bool is_member(const struct planner *p, size_t index, enum omq_role role) {
    return index < p->input->node_count && p->input->nodes[index].role == role &&
           p->out->nodes[index].role == role;
}

static bool shares_operator(const struct planner *p, const struct omq_cascade *cascade,
                            size_t index) {
    const struct omq_node *nodes = p->out->nodes;
    for (size_t i = 0; i < OMQ_CASCADE_LEN; i++)
        if (cascade->mixes[i] != VACANT &&
            strcmp(nodes[cascade->mixes[i]].operator_name, nodes[index].operator_name) == 0)
            return true;
    return false;
}

/* The first spare mix of an operator that the cascade lacks, or else the first spare at all. */
static size_t choose_spare(const struct planner *p, const struct omq_cascade *cascade) {
    size_t fallback = VACANT;
    for (size_t i = 0; i < p->input->node_count; i++) {
        if (p->placed[i] || !is_member(p, i, OMQ_ROLE_MIX))
            continue;
        if (!shares_operator(p, cascade, i))
            return i;
        fallback = OMQ_MIN(fallback, i);
    }
    return fallback;
}

/* Fills the vacant places; if spares are short, makes spares of the cascade's own mixes. */
static bool fill_mixes(struct planner *p, struct omq_cascade *cascade) {
    bool whole = true;
    for (size_t i = 0; i < OMQ_CASCADE_LEN && whole; i++) {
        if (cascade->mixes[i] == VACANT)
            cascade->mixes[i] = choose_spare(p, cascade);
        whole = cascade->mixes[i] != VACANT;
        if (whole)
            p->placed[cascade->mixes[i]] = true;
    }
    for (size_t i = 0; i < OMQ_CASCADE_LEN && !whole; i++)
        if (cascade->mixes[i] != VACANT)
            p->placed[cascade->mixes[i]] = false;
    return whole;
}

static void add_matcher(struct omq_cascade *cascade, size_t index) {
    for (size_t i = 0; i < cascade->matcher_count; i++)
        if (cascade->matchers[i] == index)
            return;
    if (cascade->matcher_count < OMQ_CASCADE_MAX_MATCHERS)
        cascade->matchers[cascade->matcher_count++] = index;
}

/* Keeps the order of the matchers that remain, and adds the rest from a different one for each
 * cascade, which spreads the load. */
static bool fill_matchers(const struct planner *p, struct omq_cascade *cascade, size_t position) {
    struct omq_cascade old = *cascade;
    size_t *all = omq_alloc(p->input->node_count + 1, sizeof *all);
    size_t count = 0;
    for (size_t i = 0; i < p->input->node_count; i++)
        if (is_member(p, i, OMQ_ROLE_MATCHER))
            all[count++] = i;
    cascade->matcher_count = 0;
    for (size_t i = 0; i < old.matcher_count; i++)
        if (is_member(p, old.matchers[i], OMQ_ROLE_MATCHER))
            add_matcher(cascade, old.matchers[i]);
    for (size_t i = 0; i < count; i++)
        add_matcher(cascade, all[(position + i) % count]);
    free(all);
    return count > 0;
}

static bool append_cascade(struct planner *p, struct omq_plan *plan, struct omq_cascade cascade) {
    if (!fill_mixes(p, &cascade) || !fill_matchers(p, &cascade, plan->cascade_count))
        return false;
    plan->cascades[plan->cascade_count++] = cascade;
    return true;
}

/* The plan that the registered nodes call for, as near to the present one as may be. */
static struct omq_plan arrange(struct planner *p, const struct omq_plan *present, uint32_t start) {
    struct omq_plan plan = {.start_epoch = start, .params = p->input->params};
    plan.cascades = omq_alloc(p->input->node_count / OMQ_CASCADE_LEN + 1, sizeof *plan.cascades);
    for (size_t i = 0; i < present->cascade_count; i++)
        for (size_t j = 0; j < OMQ_CASCADE_LEN; j++)
            if (is_member(p, present->cascades[i].mixes[j], OMQ_ROLE_MIX))
                p->placed[present->cascades[i].mixes[j]] = true;
    for (size_t i = 0; i < present->cascade_count; i++) {
        struct omq_cascade cascade = present->cascades[i];
        for (size_t j = 0; j < OMQ_CASCADE_LEN; j++)
            if (!is_member(p, cascade.mixes[j], OMQ_ROLE_MIX))
                cascade.mixes[j] = VACANT;
        append_cascade(p, &plan, cascade);
    }
    while (append_cascade(p, &plan, (struct omq_cascade){.mixes = {VACANT, VACANT, VACANT}}))
        continue;
    return plan;
}

static bool same_params(const struct omq_params *a, const struct omq_params *b) {
    struct omq_buf both = {0};
    omq_params_write(&both, a);
    size_t len = both.len;
    omq_params_write(&both, b);
    bool same =
        omq_bytes_equal(OMQ_BYTES(both.data, len), OMQ_BYTES(both.data + len, both.len - len));
    omq_buf_free(&both);
    return same;
}

static bool same_plan(const struct omq_plan *a, const struct omq_plan *b) {
    if (a->cascade_count != b->cascade_count || !same_params(&a->params, &b->params))
        return false;
    for (size_t i = 0; i < a->cascade_count; i++) {
        const struct omq_cascade *x = &a->cascades[i];
        const struct omq_cascade *y = &b->cascades[i];
        if (memcmp(x->mixes, y->mixes, sizeof x->mixes) != 0 ||
            x->matcher_count != y->matcher_count ||
            memcmp(x->matchers, y->matchers, x->matcher_count * sizeof *x->matchers) != 0)
            return false;
    }
    return true;
}

static void plan_first(struct planner *p, uint32_t epoch) {
    struct omq_plan *plan = &p->out->plans[p->out->plan_count++];
    *plan = arrange(p, &(struct omq_plan){0}, epoch);
    if (p->input->incomplete)
        plan->cascade_count = 0;
}

static void plan_change(struct planner *p, const struct omq_plan *present, uint32_t epoch) {
    const struct omq_directory *previous = p->input->previous;
    const struct omq_plan *last = &previous->plans[previous->plan_count - 1];
    struct omq_plan *plans = p->out->plans;
    plans[0] = keep_plan(p, present);
    /* It may have been made while the clock was ahead, which must not put every change off. */
    plans[0].start_epoch = OMQ_MIN(present->start_epoch, epoch);
    /* Some clients will not fetch again before it starts, so it is too late to alter it. */
    if (last != present && last->start_epoch < epoch + OMQ_PLANNER_NOTICE) {
        plans[1] = keep_plan(p, last);
        p->out->plan_count = 2;
        return;
    }
    plans[1] = arrange(p, &plans[0], epoch + OMQ_PLANNER_NOTICE);
    p->out->plan_count = same_plan(&plans[0], &plans[1]) ? 1 : 2;
}

struct omq_directory *omq_planner_compose(const struct omq_planner_input *input) {
    const struct omq_directory *previous = input->previous;
    const struct omq_plan *present = previous ? omq_directory_plan(previous, input->now) : NULL;
    uint32_t epoch = omq_params_epoch_at(&input->params, input->now);
    struct planner p = {input, omq_alloc(1, sizeof *p.out),
                        omq_alloc(input->node_count + 1, sizeof *p.placed)};
    p.out->serial = previous ? previous->serial : 0;
    p.out->nodes = omq_alloc(input->node_count + (previous ? previous->node_count : 0) + 1,
                             sizeof *p.out->nodes);
    for (; p.out->node_count < input->node_count; p.out->node_count++)
        p.out->nodes[p.out->node_count] = input->nodes[p.out->node_count];
    if (present && present->cascade_count > 0)
        plan_change(&p, present, epoch);
    else
        plan_first(&p, epoch);
    free(p.placed);
    return p.out;
}
