#include "space/schema.h"

#include <ctype.h>
#include <math.h>
#include <strings.h>

#include "base/config.h"
#include "base/reader.h"
#include "base/text.h"

#define MATCH_HINT "list any of: equal, range, prefix, suffix, substring"

static const char *const match_names[] = {"equal", "range", "prefix", "suffix", "substring"};

/* One [attribute NAME] section, as written. */
struct section {
    char *name, *match, *min, *max, *step;
    uint64_t length;
};

struct file {
    struct section sections[OMQ_SCHEMA_MAX_ATTRIBUTES];
    size_t count;
};

static const struct omq_config_key section_keys[] = {
    {"match", OMQ_CONFIG_TEXT, offsetof(struct section, match), NULL, "the tests that get tokens"},
    {"min", OMQ_CONFIG_TEXT, offsetof(struct section, min), NULL, "the low end of a range"},
    {"max", OMQ_CONFIG_TEXT, offsetof(struct section, max), NULL, "the high end of a range"},
    {"step", OMQ_CONFIG_TEXT, offsetof(struct section, step), "1", "the width of a cell"},
    {"length", OMQ_CONFIG_COUNT, offsetof(struct section, length), "8",
     "bytes of prefix and suffix", 1, OMQ_SCHEMA_MAX_LENGTH},
    {NULL},
};

static bool is_name(struct omq_bytes name) {
    return name.len > 0 && name.len <= OMQ_SCHEMA_MAX_NAME && name.data[0] != '$' &&
           !memchr(name.data, 0, name.len);
}

static void *open_section(void *target, const char *label, struct omq_diag *diag) {
    struct file *file = target;
    for (size_t i = 0; i < file->count; i++)
        if (strcmp(file->sections[i].name, label) == 0)
            return &file->sections[i];
    if (!is_name(omq_bytes_of(label))) {
        omq_diag_cause(diag, "an attribute's name has 1 to %d bytes, and does not start with $",
                       OMQ_SCHEMA_MAX_NAME);
        omq_diag_hint(diag, "write, for example: [attribute price]");
        return NULL;
    }
    if (file->count == OMQ_SCHEMA_MAX_ATTRIBUTES) {
        omq_diag_cause(diag, "a schema has at most %d attributes", OMQ_SCHEMA_MAX_ATTRIBUTES);
        omq_diag_hint(diag, "leave some out: filters work on undeclared attributes too");
        return NULL;
    }
    struct section *section = &file->sections[file->count++];
    omq_config_defaults(section_keys, section);
    section->name = omq_strdup(label);
    return section;
}

static enum omq_err read_match(unsigned *match, char *words, struct omq_diag *diag) {
    char *rest;
    for (char *word = strtok_r(words, ", \t", &rest); word; word = strtok_r(NULL, ", \t", &rest)) {
        size_t i = 0;
        while (i < OMQ_COUNT(match_names) && strcasecmp(word, match_names[i]) != 0)
            i++;
        if (i == OMQ_COUNT(match_names))
            return OMQ_FAIL(diag, OMQ_ERR_CONFIG, MATCH_HINT, "there is no match called \"%s\"",
                            word);
        *match |= 1U << i;
    }
    return *match ? OMQ_OK : OMQ_FAIL(diag, OMQ_ERR_CONFIG, MATCH_HINT, "match lists nothing");
}

static enum omq_err read_range(struct omq_declared *out, const struct section *section,
                               struct omq_diag *diag) {
    double max;
    if (!section->min || !section->max || !section->step ||
        !omq_text_to_double(section->min, &out->min) || !omq_text_to_double(section->max, &max) ||
        !omq_text_to_double(section->step, &out->step))
        return OMQ_FAIL(diag, OMQ_ERR_CONFIG, "write, for example: min = 0, max = 100, step = 0.5",
                        "a range needs numbers for min, max and step");
    if (max <= out->min || out->step <= 0)
        return OMQ_FAIL(diag, OMQ_ERR_CONFIG, "make max greater than min, and step positive",
                        "the range is empty");
    double last = ceil((max - out->min) / out->step);
    if (last > UINT32_MAX)
        return OMQ_FAIL(diag, OMQ_ERR_CONFIG, "use a larger step: filters stay exact",
                        "the range has 2^32 steps or more");
    out->last_cell = (uint32_t)last;
    return OMQ_OK;
}

static enum omq_err declare(struct omq_declared *out, const struct section *section,
                            struct omq_diag *diag) {
    bool bounded = section->min || section->max;
    enum omq_err err = OMQ_OK;
    memcpy(out->name, section->name, strlen(section->name) + 1);
    out->length = section->length;
    if (section->match)
        err = read_match(&out->match, section->match, diag);
    else
        out->match = bounded ? OMQ_MATCH_RANGE : OMQ_MATCH_EQUAL;
    if (err != OMQ_OK)
        return err;
    if (out->match & OMQ_MATCH_RANGE)
        return read_range(out, section, diag);
    if (bounded)
        return OMQ_FAIL(diag, OMQ_ERR_CONFIG, "add range to match, or remove them",
                        "min and max are only for a range");
    return OMQ_OK;
}

static size_t most_tokens(const struct omq_schema *schema) {
    size_t total = 0;
    for (size_t i = 0; i < schema->count; i++) {
        const struct omq_declared *declared = &schema->attributes[i];
        total += declared->match & OMQ_MATCH_EQUAL ? 2 : 0;
        total += declared->match & OMQ_MATCH_RANGE ? omq_declared_levels(declared) : 0;
        total += declared->match & OMQ_MATCH_PREFIX ? declared->length : 0;
        total += declared->match & OMQ_MATCH_SUFFIX ? declared->length : 0;
        total += declared->match & OMQ_MATCH_SUBSTRING ? OMQ_SCHEMA_MAX_GRAMS : 0;
    }
    return total;
}

static enum omq_err declare_all(struct omq_schema *schema, const struct file *file,
                                const char *name, struct omq_diag *diag) {
    if (file->count == 0)
        return OMQ_FAIL(diag, OMQ_ERR_CONFIG, "write [attribute NAME] and, under it, match = equal",
                        "%s declares no attribute", name);
    for (; schema->count < file->count; schema->count++) {
        const struct section *section = &file->sections[schema->count];
        struct omq_diag why;
        if (declare(&schema->attributes[schema->count], section, &why) != OMQ_OK)
            return OMQ_FAIL(diag, OMQ_ERR_CONFIG, why.hint, "%s, [attribute %s]: %s", name,
                            section->name, why.cause);
    }
    if (most_tokens(schema) > OMQ_SCHEMA_MAX_TOKENS)
        return OMQ_FAIL(diag, OMQ_ERR_LIMIT, "declare fewer matches, substring above all",
                        "%s would put up to %zu tokens on an event; the limit is %d", name,
                        most_tokens(schema), OMQ_SCHEMA_MAX_TOKENS);
    return OMQ_OK;
}

/* The INI reader passes over a section with no keys, which here would drop an attribute unseen. */
static enum omq_err check_headings(struct omq_bytes text, const char *name, struct omq_diag *diag) {
    bool line_start = true;
    bool empty = false;
    for (size_t i = 0; i < text.len; i++) {
        uint8_t c = text.data[i];
        bool first = line_start && isgraph(c);
        line_start = c == '\n' || c == '\r' || (line_start && !first);
        if (first && c == '[' && empty)
            break;
        if (first && c != '#' && c != ';')
            empty = c == '[';
    }
    if (empty)
        return OMQ_FAIL(diag, OMQ_ERR_CONFIG, "under it write, for example: match = equal",
                        "%s has an [attribute] with nothing under it", name);
    return OMQ_OK;
}

enum omq_err omq_schema_parse(struct omq_schema **out, struct omq_bytes text, const char *name,
                              struct omq_diag *diag) {
    struct file file = {0};
    const struct omq_config_section sections[] = {
        {"attribute", section_keys, &file, open_section},
        {NULL},
    };
    struct omq_schema *schema = omq_alloc(1, sizeof *schema);
    enum omq_err err = omq_config_parse(sections, text, name, diag);
    if (err == OMQ_OK)
        err = check_headings(text, name, diag);
    if (err == OMQ_OK)
        err = declare_all(schema, &file, name, diag);
    for (size_t i = 0; i < file.count; i++) {
        omq_config_free(section_keys, &file.sections[i]);
        free(file.sections[i].name);
    }
    if (err == OMQ_OK)
        *out = schema;
    else
        free(schema);
    return err;
}

static void put_double(struct omq_buf *out, double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    omq_buf_u64(out, bits);
}

static double read_double(struct omq_reader *r) {
    uint64_t bits = omq_reader_u64(r);
    double value;
    memcpy(&value, &bits, sizeof value);
    r->failed = r->failed || !isfinite(value);
    return value;
}

void omq_schema_write(struct omq_buf *out, const struct omq_schema *schema) {
    for (size_t i = 0; schema && i < schema->count; i++) {
        const struct omq_declared *declared = &schema->attributes[i];
        omq_buf_bytes8(out, omq_bytes_of(declared->name));
        omq_buf_u8(out, (uint8_t)declared->match);
        omq_buf_u8(out, (uint8_t)declared->length);
        if (declared->match & OMQ_MATCH_RANGE) {
            put_double(out, declared->min);
            put_double(out, declared->step);
            omq_buf_u32(out, declared->last_cell);
        }
    }
}

static void read_declared(struct omq_reader *r, struct omq_declared *out) {
    struct omq_bytes name = omq_reader_bytes8(r);
    out->match = omq_reader_u8(r);
    out->length = omq_reader_u8(r);
    if (out->match & OMQ_MATCH_RANGE) {
        out->min = read_double(r);
        out->step = read_double(r);
        out->last_cell = omq_reader_u32(r);
        r->failed = r->failed || out->step <= 0;
    }
    if (!is_name(name) || out->match >> OMQ_COUNT(match_names) || out->length == 0 ||
        out->length > OMQ_SCHEMA_MAX_LENGTH)
        r->failed = true;
    else
        memcpy(out->name, name.data, name.len);
}

enum omq_err omq_schema_read(struct omq_schema **out, struct omq_bytes bytes) {
    *out = NULL;
    if (bytes.len == 0)
        return OMQ_OK;
    struct omq_reader r = omq_reader_of(bytes);
    struct omq_schema *schema = omq_alloc(1, sizeof *schema);
    while (!r.failed && r.left > 0 && schema->count < OMQ_SCHEMA_MAX_ATTRIBUTES)
        read_declared(&r, &schema->attributes[schema->count++]);
    if (!omq_reader_done(&r) || most_tokens(schema) > OMQ_SCHEMA_MAX_TOKENS) {
        free(schema);
        return OMQ_ERR_MALFORMED;
    }
    *out = schema;
    return OMQ_OK;
}

const struct omq_declared *omq_schema_find(const struct omq_schema *schema, struct omq_bytes name) {
    for (size_t i = 0; i < schema->count; i++)
        if (omq_bytes_equal(name, omq_bytes_of(schema->attributes[i].name)))
            return &schema->attributes[i];
    return NULL;
}

uint32_t omq_declared_cell(const struct omq_declared *declared, double value) {
    double cell = floor((value - declared->min) / declared->step);
    if (cell <= 0)
        return 0;
    return cell < declared->last_cell ? (uint32_t)cell : declared->last_cell;
}

unsigned omq_declared_levels(const struct omq_declared *declared) {
    unsigned levels = 1;
    while ((uint64_t)declared->last_cell >> (2 * levels))
        levels++;
    return levels;
}
