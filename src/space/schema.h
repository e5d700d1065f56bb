/* schema.h - the attributes that a space lets its matcher filter on. docs/filters.md has the file.
 */
#pragma once

#include "base/buf.h"

#define OMQ_SCHEMA_MAX_ATTRIBUTES 32
#define OMQ_SCHEMA_MAX_NAME 32
#define OMQ_SCHEMA_MAX_TOKENS 368 /* for one event, at worst; the topic's own need the rest */
#define OMQ_SCHEMA_MAX_LENGTH 32
#define OMQ_SCHEMA_MAX_GRAMS 64

enum omq_match {
    OMQ_MATCH_EQUAL = 1,
    OMQ_MATCH_RANGE = 2,
    OMQ_MATCH_PREFIX = 4,
    OMQ_MATCH_SUFFIX = 8,
    OMQ_MATCH_SUBSTRING = 16,
};

struct omq_declared {
    char name[OMQ_SCHEMA_MAX_NAME + 1];
    unsigned match;
    size_t length; /* of the longest prefix and suffix that have tokens */
    double min, step;
    uint32_t last_cell;
};

/* One allocation: release it with free(). */
struct omq_schema {
    struct omq_declared attributes[OMQ_SCHEMA_MAX_ATTRIBUTES];
    size_t count;
};

/* Reads a schema file. `name` is what errors call it. */
OMQ_MUST_USE enum omq_err omq_schema_parse(struct omq_schema **out, struct omq_bytes text,
                                           const char *name, struct omq_diag *diag);
/* The form that invites carry. No schema (NULL) is no bytes. */
void omq_schema_write(struct omq_buf *out, const struct omq_schema *schema);
OMQ_MUST_USE enum omq_err omq_schema_read(struct omq_schema **out, struct omq_bytes bytes);

const struct omq_declared *omq_schema_find(const struct omq_schema *schema, struct omq_bytes name);
/* The cell of a number. A larger number never has a smaller cell. */
uint32_t omq_declared_cell(const struct omq_declared *declared, double value);
/* The height of the tree over the cells, in which each node has four children. */
unsigned omq_declared_levels(const struct omq_declared *declared);
