#include "tree/members.h"

#define MAX_DOUBLINGS 6 /* so a member that never answers is tried every one to two minutes */

enum rank { CLOSE, ANSWERS, UNTRIED, ONCE_ANSWERED, NEVER_ANSWERED, RANKS };

static enum rank rank_of(const struct omq_tree_member *member) {
    if (member->close)
        return CLOSE;
    if (member->failures == 0)
        return member->answered ? ANSWERS : UNTRIED;
    return member->answered ? ONCE_ANSWERED : NEVER_ANSWERED;
}

/* Members that have ever answered are evicted last. Otherwise gossip during an outage could replace
 * them all. */
static struct omq_tree_member *least_useful(struct omq_tree_members *members, struct omq_rng rng) {
    static const unsigned worth[RANKS] = {
        [NEVER_ANSWERED] = 0, [UNTRIED] = 1, [ONCE_ANSWERED] = 2, [ANSWERS] = 3, [CLOSE] = 4};
    size_t start = omq_rng_below(rng, members->len);
    struct omq_tree_member *worst = &members->list[start];
    for (size_t i = 1; i < members->len; i++) {
        struct omq_tree_member *member = &members->list[(start + i) % members->len];
        if (worth[rank_of(member)] < worth[rank_of(worst)])
            worst = member;
    }
    return worst;
}

struct omq_tree_member *omq_tree_members_add(struct omq_tree_members *members,
                                             const struct omq_tree_address *address,
                                             struct omq_rng rng) {
    for (size_t i = 0; i < members->len; i++)
        if (strcmp(members->list[i].address.text, address->text) == 0)
            return &members->list[i];
    struct omq_tree_member *member = members->len < OMQ_TREE_MAX_MEMBERS
                                         ? &members->list[members->len++]
                                         : least_useful(members, rng);
    *member = (struct omq_tree_member){.address = *address};
    return member;
}

void omq_tree_member_failed(struct omq_tree_member *member, omq_time now, struct omq_rng rng) {
    omq_time wait = OMQ_SECOND << OMQ_MIN(member->failures, MAX_DOUBLINGS);
    member->failures++;
    member->retry_at = now + wait + omq_rng_below(rng, wait);
}

size_t omq_tree_members_write(const struct omq_tree_members *members, struct omq_buf *out,
                              size_t limit) {
    size_t close = 0;
    for (enum rank rank = CLOSE; rank < RANKS; rank++) {
        for (size_t i = 0; i < members->len && limit > 0; i++) {
            if (rank_of(&members->list[i]) != rank)
                continue;
            omq_buf_bytes8(out, omq_bytes_of(members->list[i].address.text));
            limit--;
            close += rank == CLOSE;
        }
    }
    return close;
}

void omq_tree_members_write_close(const struct omq_tree_members *members, struct omq_buf *out) {
    struct omq_buf list = {0};
    for (size_t i = 0; i < members->len; i++) {
        const struct omq_tree_member *member = &members->list[i];
        if (!member->close || !member->identified)
            continue;
        omq_buf_bytes8(&list, omq_bytes_of(member->address.text));
        omq_buf_put(&list, member->identity, OMQ_ID_LEN);
        omq_buf_u16(&list, member->missed);
        omq_buf_u8(&list, member->temporary);
    }
    omq_buf_bytes16(out, omq_buf_view(&list));
    omq_buf_free(&list);
}

void omq_tree_members_read_close(struct omq_tree_members *members, struct omq_reader *r,
                                 struct omq_rng rng) {
    struct omq_reader list = omq_reader_of(omq_reader_bytes16(r));
    struct omq_tree_address address;
    while (omq_tree_address_next(&list, &address)) {
        struct omq_tree_member *member = omq_tree_members_add(members, &address, rng);
        member->close = member->identified = true;
        omq_reader_copy(&list, member->identity, OMQ_ID_LEN);
        member->missed = omq_reader_u16(&list);
        member->temporary = omq_reader_u8(&list) != 0;
    }
    r->failed = r->failed || list.failed;
}
