/* sandbox.h - limits what a compromised or crashing daemon can do. */
#pragma once

/* No core dumps, and no debugger of the same user. Call before reading any secret. */
void omq_sandbox_hide_memory(void);
/* Confines every thread to the system calls that a running daemon needs: no new program, no
 * tracing, no mounts, no writable code. Call after start-up, once the transport exists. Logs if it
 * cannot. */
void omq_sandbox_enter(void);
