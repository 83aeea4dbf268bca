/* What a blocked thread waits for, from the system call that /proc shows it in. */
#ifndef PZ_SAMPLER_WAITS_H
#define PZ_SAMPLER_WAITS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "format/samples.h"

enum { PZ_WAIT_ON_BYTES = 512 };

struct pz_wait {
    /* This is PZ_RUNNING for any runnable thread, and PZ_WAITING_LOCK for any futex. */
    enum pz_waiting waiting;
    uint64_t futex_address;    /* 0 unless it waits on one futex */
    uint64_t sp, pc;           /* where a blocked thread entered the kernel */
    char on[PZ_WAIT_ON_BYTES]; /* the peer, path or child, or "" if that is not known */

    /* Something is not known yet. Ask again at a later tick, even if the thread has not run. */
    bool is_pending;
};

/* What is kept about one thread from tick to tick. It holds up to two descriptors. */
struct pz_waiter;

/* Returns NULL, with errno set, if the thread is gone or its process may not be traced. */
struct pz_waiter *pz_waiter_open(pid_t pid, pid_t tid);

/* Returns false, with errno set, if the thread is gone or may no longer be read. */
bool pz_wait_of(struct pz_waiter *waiter, struct pz_wait *wait);

/* Accepts NULL. */
void pz_waiter_close(struct pz_waiter *waiter);

#endif
