/* Copies a running thread's registers and stack, with a perf event that fires once. The thread gets
 * no signal and is not stopped, though it pays for an interrupt. */
#ifndef PZ_SAMPLER_CAPTURES_H
#define PZ_SAMPLER_CAPTURES_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "sampler/unwind.h"

/* An armed event fires after its thread has run this long, or a multiple if it is in the kernel. */
enum { PZ_CAPTURE_DELAY_NS = 50000 };

struct pz_capture_event;

struct pz_capture {
    bool has_snapshot;
    struct pz_snapshot snapshot; /* Its stack lasts until the next capture is collected. */
    int64_t at_ns;               /* on the kernel's CLOCK_MONOTONIC */
    int64_t cost_ns;             /* an estimate of what the attempt cost the thread */
};

/* Tries a capture of the calling thread, the first time. Returns 0, or why it failed as an errno.
 */
int pz_captures_test(void);

/* What one capture costs a thread on this machine, once the test has passed. */
int64_t pz_capture_cost_ns(void);

/* Returns NULL, with errno set, if perf refuses. EBUSY means that too many events are open. */
struct pz_capture_event *pz_capture_open(pid_t tid);

bool pz_capture_arm(struct pz_capture_event *event);

/* This makes no system call. */
bool pz_capture_has_fired(const struct pz_capture_event *event);

/* Disarms an armed event, and gives what it has captured. */
struct pz_capture pz_capture_collect(struct pz_capture_event *event);

/* Accepts NULL. */
void pz_capture_close(struct pz_capture_event *event);

#endif
