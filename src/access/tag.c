#include "access/tag.h"

#include "access/sexp.h"
#include "space/attributes.h"

/* In the order in which they are dealt with. */
enum form { ALL, SET, ATOM, LIST, PREFIX, RANGE, UNKNOWN };

struct bound {
    bool present, strict;
    struct omq_bytes value;
};

struct tag {
    enum form form;
    struct omq_bytes whole;
    struct omq_bytes text;   /* an atom, a prefix, or a range's order */
    struct omq_reader items; /* of a list or a set */
    struct bound low, high;
};

static struct bound read_bound(struct omq_reader *r, const char *strict, const char *inclusive) {
    struct bound bound = {.strict = omq_sexp_take_word(r, strict)};
    bound.present = bound.strict || omq_sexp_take_word(r, inclusive);
    if (bound.present)
        bound.value = omq_sexp_atom(r);
    return bound;
}

static enum form read_star_form(struct tag *tag, struct omq_reader *r) {
    if (r->left == 0)
        return ALL;
    if (omq_sexp_take_word(r, "set"))
        return SET;
    bool is_range = omq_sexp_take_word(r, "range");
    if (!is_range && !omq_sexp_take_word(r, "prefix"))
        return UNKNOWN;
    tag->text = omq_sexp_atom(r);
    if (is_range) {
        tag->low = read_bound(r, "g", "ge");
        tag->high = read_bound(r, "l", "le");
    }
    if (!omq_reader_done(r))
        return UNKNOWN;
    return is_range ? RANGE : PREFIX;
}

static struct tag read_tag(struct omq_bytes whole) {
    struct tag tag = {.whole = whole, .form = LIST};
    struct omq_reader r = omq_reader_of(whole);
    if (whole.data[0] != '(') {
        tag.form = ATOM;
        tag.text = omq_sexp_atom(&r);
        return tag;
    }
    tag.items = omq_reader_of(OMQ_BYTES(whole.data + 1, whole.len - 2));
    if (omq_sexp_take_word(&tag.items, "*"))
        tag.form = read_star_form(&tag, &tag.items);
    return tag;
}

static bool is(struct omq_bytes text, const char *word) {
    return omq_bytes_equal(text, omq_bytes_of(word));
}

/* False if the order is unknown, or has no place for one of them. */
static bool compare(int *sign, struct omq_bytes order, struct omq_bytes a, struct omq_bytes b) {
    if (is(order, "numeric")) {
        struct omq_value x = omq_value_as_number(&(struct omq_value){OMQ_VALUE_TEXT, .text = a});
        struct omq_value y = omq_value_as_number(&(struct omq_value){OMQ_VALUE_TEXT, .text = b});
        *sign = (x.real > y.real) - (x.real < y.real);
        return x.type != OMQ_VALUE_NULL && y.type != OMQ_VALUE_NULL;
    }
    *sign = memcmp(a.data, b.data, OMQ_MIN(a.len, b.len));
    if (*sign == 0)
        *sign = (a.len > b.len) - (a.len < b.len);
    return is(order, "alpha") || is(order, "date") || is(order, "time");
}

static bool leaves_room(struct omq_bytes order, struct bound low, struct bound high) {
    int sign;
    return !low.present || !high.present ||
           (compare(&sign, order, low.value, high.value) &&
            (sign < 0 || (sign == 0 && !low.strict && !high.strict)));
}

/* `direction` is 1 for a lower bound, and -1 for an upper. */
static bool tighten(struct bound *bound, struct bound other, struct omq_bytes order,
                    int direction) {
    int sign = direction;
    if (!other.present)
        return true;
    if (bound->present && !compare(&sign, order, other.value, bound->value))
        return false;
    if (sign == 0 ? other.strict : (sign > 0) == (direction > 0))
        *bound = other;
    return true;
}

static void put_bound(struct omq_buf *out, struct bound bound, const char *strict,
                      const char *inclusive) {
    if (!bound.present)
        return;
    omq_sexp_put(out, bound.strict ? strict : inclusive);
    omq_sexp_put_atom(out, bound.value);
}

static bool intersect_ranges(struct omq_buf *out, struct tag a, const struct tag *b) {
    if (!omq_bytes_equal(a.text, b->text) || !tighten(&a.low, b->low, a.text, 1) ||
        !tighten(&a.high, b->high, a.text, -1) || !leaves_room(a.text, a.low, a.high))
        return false;
    omq_sexp_put(out, "(* range");
    omq_sexp_put_atom(out, a.text);
    put_bound(out, a.low, "g", "ge");
    put_bound(out, a.high, "l", "le");
    omq_sexp_put(out, ")");
    return true;
}

static bool holds_atom(const struct tag *tag, struct omq_bytes atom) {
    struct bound point = {.present = true, .value = atom};
    if (tag->form == RANGE)
        return leaves_room(tag->text, tag->low, point) && leaves_room(tag->text, point, tag->high);
    if (tag->form == PREFIX)
        return omq_bytes_start(atom, tag->text);
    return tag->form == ATOM && omq_bytes_equal(atom, tag->text);
}

/* The shorter list is as if padded with (*), so the longer one's tail stands. */
static bool intersect_lists(struct omq_buf *out, struct omq_reader a, struct omq_reader b) {
    size_t start = out->len;
    omq_sexp_put(out, "(");
    while (a.left > 0 && b.left > 0) {
        if (!omq_tag_intersect(out, omq_sexp_next(&a), omq_sexp_next(&b))) {
            out->len = start;
            return false;
        }
    }
    omq_buf_put(out, a.pos, a.left);
    omq_buf_put(out, b.pos, b.left);
    omq_sexp_put(out, ")");
    return true;
}

static bool intersect_set(struct omq_buf *out, struct omq_reader set, struct omq_bytes other) {
    struct omq_buf found = {0};
    size_t count = 0;
    while (set.left > 0) {
        size_t start = found.len;
        count += omq_tag_intersect(&found, omq_sexp_next(&set), other);
        /* Nothing can be added to all of the other. */
        if (found.len > start &&
            omq_bytes_equal(OMQ_BYTES(found.data + start, found.len - start), other)) {
            omq_buf_drop(&found, start);
            count = 1;
            break;
        }
    }
    omq_sexp_put(out, count > 1 ? "(* set" : "");
    omq_buf_put(out, found.data, found.len);
    omq_sexp_put(out, count > 1 ? ")" : "");
    omq_buf_free(&found);
    return count > 0;
}

static bool put_if(bool wanted, struct omq_buf *out, const struct tag *tag) {
    if (wanted)
        omq_buf_put(out, tag->whole.data, tag->whole.len);
    return wanted;
}

bool omq_tag_intersect(struct omq_buf *out, struct omq_bytes first, struct omq_bytes second) {
    struct tag tags[2] = {read_tag(first), read_tag(second)};
    const struct tag *a = &tags[tags[1].form < tags[0].form];
    const struct tag *b = &tags[tags[1].form >= tags[0].form];
    if (a->form == ALL)
        return put_if(true, out, b);
    if (a->form == SET)
        return intersect_set(out, a->items, b->whole);
    if (a->form == ATOM)
        return put_if(holds_atom(b, a->text), out, a);
    if (a->form != b->form || a->form == UNKNOWN)
        return false;
    if (a->form == LIST)
        return intersect_lists(out, a->items, b->items);
    if (a->form == RANGE)
        return intersect_ranges(out, *a, b);
    return put_if(omq_bytes_start(a->text, b->text), out, a) ||
           put_if(omq_bytes_start(b->text, a->text), out, b);
}

bool omq_tag_allows(struct omq_bytes tag, struct omq_bytes request) {
    struct omq_buf both = {0};
    bool allows =
        omq_tag_intersect(&both, tag, request) && omq_bytes_equal(omq_buf_view(&both), request);
    omq_buf_free(&both);
    return allows;
}
