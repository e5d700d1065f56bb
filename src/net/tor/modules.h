/* modules.h - warns if a tor program was built without its pow module.
 * Only `tor --list-modules` tells: the control port has no word for it. */
#pragma once

struct event_base;
struct omq_modules_check;

/* Runs the program in the background, so call it before the sandbox. Says nothing, and may give
 * NULL, if the program does not run or lists no modules. */
struct omq_modules_check *omq_modules_check_new(struct event_base *base, const char *program);
void omq_modules_check_free(struct omq_modules_check *c); /* accepts NULL */
