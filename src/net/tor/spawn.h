/* spawn.h - starts a child that inherits nothing of ours but the environment. */
#pragma once

#include <sys/types.h>

/* `channel` becomes its standard input and output. It leads a process group of its own, so that
 * Ctrl-C reaches only us and we can drain first. Returns 0, or an errno value. */
int omq_spawn(pid_t *pid, const char *const *argv, int channel);
