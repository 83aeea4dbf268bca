/* Finds out what a wait on a futex is for, and which thread holds that. It never guesses. */
#ifndef PZ_SAMPLER_HOLDERS_H
#define PZ_SAMPLER_HOLDERS_H

#include <stdint.h>
#include <sys/types.h>

#include "format/samples.h"

struct pz_python;

struct pz_futex_wait {
    enum pz_waiting waiting; /* the GIL, a lock, a sleep or a child */
    pid_t holder_tid;        /* 0 unless a thread was seen to hold it */
};

/* `python` is NULL in a process that has none. This goes by the stack that was last read of each
 * thread, so call it once the tick has read those that have run. The holder can change while the
 * waiter stays blocked, so ask at each tick: what cannot have changed is not read again. */
struct pz_futex_wait pz_examine_futex(pid_t pid, struct pz_python *python, pid_t waiter_tid,
                                      uint64_t futex_address);

/* Says what a wait that is not on a futex is really for. Popen.wait() with a timeout, for one,
 * sleeps in a loop until its child ends. */
enum pz_waiting pz_refine_wait(struct pz_python *python, pid_t tid, enum pz_waiting waiting);

#endif
