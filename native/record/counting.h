/* One thread's named events: those that an edge has to read, unlike the default three. */
#ifndef PZ_COUNTING_H
#define PZ_COUNTING_H

#include "record/others.h"
#include "record/thread.h"

struct pz_counting {
    struct pz_meter meter;
    bool direct; /* its meter is only groups, whose counts can go straight into the block */
    bool uses_registers;
    bool follows_rings; /* none of its events can happen without a page fault or a switch */
    uint64_t heads;     /* of those two rings, at the latest reading */
    bool stalled;
    bool has_pending;
    bool sampling;
    int turn, wanted_turn;
    uint64_t random, threshold;
    int explained_error;
    int64_t retried_after_ns;
    struct pz_counts_so_far pending; /* read, but not yet written */
    struct pz_others others;
};

/* Whether the next call is one whose events are read. At random, so as not to fall in step with a
 * period of the program's. */
PZ_INLINE bool pz_counting_draw(struct pz_counting *counting)
{
    if (!counting->sampling)
        return true;
    counting->random = counting->random * 6364136223846793005u + 1442695040888963407u;
    return counting->random < counting->threshold;
}

/* True once after each edge. */
static inline bool pz_counting_may_retry(struct pz_counting *counting, int64_t last_probe_ns)
{
    bool first = counting->retried_after_ns != last_probe_ns;
    counting->retried_after_ns = last_probe_ns;
    return first;
}

/* Reads the events into `pending`; unless `keep`, only the other threads' are added. */
void pz_counting_gather(struct pz_counting *counting, bool entering, bool keep);

/* Writes at most a word for each slot. */
void pz_counting_put_pending(struct pz_thread *thread);

/* Changes to the wanted turn, as a stall. */
void pz_counting_rotate(struct pz_thread *thread);

/* Records the cause of a new gap, as a stall. */
void pz_counting_explain(struct pz_thread *thread);

/* The rest need the lock. */

/* Fills in the thread's sources, and gives it a `counting` if it has anything to read. */
void pz_counting_open(struct pz_thread *thread);

/* Only its own thread can close a meter, as that may be in the middle of reading it. Another can
 * stop it, unless that would make the register being read an illegal one. */
void pz_counting_disarm(const struct pz_thread *thread);
void pz_counting_close(struct pz_thread *thread, bool forked);

#endif
