/* clauses.h - turns a condition into clauses that every event which meets it will also meet. */
#pragma once

#include "space/condition.h"
#include "space/keys.h"
#include "space/schema.h"

/* Adds to a query that has been begun. Whatever has no tokens, or no room, is left out, which only
 * widens the query. */
void omq_clauses_add(struct omq_buf *query, const struct omq_condition *condition,
                     const struct omq_schema *schema, const struct omq_generation *generation);
