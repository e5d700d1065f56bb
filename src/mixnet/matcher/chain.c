#include "mixnet/matcher/chain.h"

struct omq_early_piece {
    uint64_t number;
    size_t len;
    UT_hash_handle hh;
    uint8_t data[];
};

struct mark {
    uint64_t ticket;
    uint64_t submitted;
};

static void charge(struct omq_chain *chain) {
    omq_tenant_resize(chain->tenant, &chain->charged,
                      sizeof *chain + chain->early_bytes + chain->partial.cap +
                          (chain->early ? OMQ_TABLE_SIZE : 0) + chain->marks.cap * sizeof(void *) +
                          chain->marks.len * sizeof(struct mark));
}

struct omq_chain *omq_chain_find(const struct omq_tenant *tenant, const uint8_t *id) {
    struct omq_chain *chain;
    HASH_FIND(hh, tenant->chains, id, OMQ_ID_LEN, chain);
    return chain;
}

struct omq_chain *omq_chain_new(struct omq_tenant *tenant, const uint8_t *id, uint64_t life) {
    struct omq_chain *chain = omq_alloc(1, sizeof *chain);
    memcpy(chain->id, id, OMQ_ID_LEN);
    chain->tenant = tenant;
    chain->life = life;
    HASH_ADD(hh, tenant->chains, id, OMQ_ID_LEN, chain);
    charge(chain);
    return chain;
}

static struct omq_early_piece *find_early(const struct omq_chain *chain, uint64_t number) {
    struct omq_early_piece *early;
    HASH_FIND(hh, chain->early, &number, sizeof number, early);
    return early;
}

static void drop_early(struct omq_chain *chain, struct omq_early_piece *early) {
    chain->early_bytes -= sizeof *early + early->len;
    HASH_DEL(chain->early, early);
    free(early);
}

static void keep_early(struct omq_chain *chain, uint64_t number, struct omq_bytes piece) {
    struct omq_early_piece *early = omq_alloc(1, sizeof *early + piece.len);
    early->number = number;
    early->len = piece.len;
    memcpy(early->data, piece.data, piece.len);
    HASH_ADD(hh, chain->early, number, sizeof number, early);
    chain->early_bytes += sizeof *early + piece.len;
}

void omq_chain_free(struct omq_chain *chain) {
    while (chain->early)
        drop_early(chain, chain->early);
    omq_buf_free(&chain->partial);
    omq_deque_free_all(&chain->marks);
    omq_tenant_resize(chain->tenant, &chain->charged, 0);
    HASH_DEL(chain->tenant->chains, chain);
    free(chain);
}

/* A submission that cannot be stored still counts, or it would block the outbox for ever. */
static void consume(struct omq_chain *chain, struct omq_journal *log, struct omq_bytes piece,
                    size_t max_submission, omq_time now) {
    omq_buf_put(&chain->partial, piece.data, piece.len);
    struct omq_reader r = omq_reader_of(omq_buf_view(&chain->partial));
    for (;;) {
        struct omq_event event;
        if (chain->skip > 0) {
            chain->skip -= omq_reader_take(&r, OMQ_MIN(chain->skip, r.left)).len;
            if (chain->skip > 0)
                break;
            chain->not_stored++;
            chain->submitted++;
        }
        struct omq_reader ahead = r;
        size_t len = omq_reader_u32(&ahead);
        if (len > max_submission) {
            chain->skip = len;
            r = ahead;
            continue;
        }
        struct omq_bytes submission = omq_reader_take(&ahead, len);
        if (ahead.failed)
            break;
        r = ahead;
        if (omq_event_parse_submission(&event, submission) != OMQ_OK)
            chain->not_stored++;
        else if (!omq_journal_is_void(log, chain->tenant, &event, submission))
            omq_journal_submit(log, chain->tenant, &event, chain->id, now);
        chain->submitted++;
    }
    omq_buf_drop(&chain->partial, chain->partial.len - r.left);
    if (chain->partial.len == 0)
        omq_buf_free(&chain->partial);
    chain->next_piece++;
}

static void advance(struct omq_chain *chain, struct omq_journal *log, struct omq_bytes piece,
                    size_t max_submission, omq_time now) {
    uint64_t before = chain->submitted;
    consume(chain, log, piece, max_submission, now);
    for (struct omq_early_piece *early; (early = find_early(chain, chain->next_piece));) {
        consume(chain, log, OMQ_BYTES(early->data, early->len), max_submission, now);
        drop_early(chain, early);
    }
    if (chain->submitted == before)
        return;
    struct mark mark = {log->ticket, chain->submitted};
    chain->ticket = log->ticket;
    omq_deque_push(&chain->marks, omq_dup(&mark, sizeof mark));
}

bool omq_chain_add(struct omq_chain *chain, struct omq_journal *log, uint64_t number,
                   struct omq_bytes piece, size_t max_submission, omq_time now) {
    bool in_order = number == chain->next_piece;
    if (piece.len > 0 && number >= chain->next_piece && !find_early(chain, number)) {
        /* A refused chain's lease runs on, so that chains which block each other end. */
        if (number - chain->next_piece >= OMQ_WINDOW || !omq_journal_has_room(log, chain->tenant) ||
            !omq_tenant_may_keep(chain->tenant, in_order ? OMQ_NEED_TO_GO_ON : OMQ_NEED_TO_START))
            return false;
        if (in_order)
            advance(chain, log, piece, max_submission, now);
        else
            keep_early(chain, number, piece);
        charge(chain);
    }
    chain->used_at = now;
    return true;
}

void omq_chain_report(struct omq_chain *chain, const struct omq_journal *log,
                      struct omq_reply *reply) {
    struct mark *mark;
    while ((mark = omq_deque_at(&chain->marks, 0)) && mark->ticket <= omq_journal_committed(log)) {
        chain->committed = mark->submitted;
        free(omq_deque_pop(&chain->marks));
    }
    charge(chain);
    reply->life = chain->life;
    reply->count = chain->committed;
    reply->detail = chain->not_stored;
}
