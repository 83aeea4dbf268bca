/* One thread's named events: those that an edge has to read, unlike the default three. */
#ifndef PZ_RECORD_COUNTING_H
#define PZ_RECORD_COUNTING_H

#include "record/base/thread.h"
#include "record/meters/other_threads.h"

struct pz_event_reader {
    struct pz_meter meter;
    bool direct; /* its meter is only groups, whose counts can go straight into the block */
    bool uses_registers;
    bool follows_rings; /* none of its events can happen without a page fault or a switch */
    uint64_t heads;     /* of those two rings, at the latest reading */
    bool in_overhead;
    bool has_pending;
    bool sampling;
    int event_set, wanted_event_set;
    uint64_t random, threshold;
    int explained_error;
    int64_t retried_after_ns;
    struct pz_counts_so_far pending; /* read, but not yet written */
    struct pz_other_threads other_threads;
};

/* Whether the next call is one whose events are read. At random, so as not to fall in step with a
 * period of the program's. */
PZ_INLINE bool pz_sample_next_call(struct pz_event_reader *reader)
{
    if (!reader->sampling)
        return true;
    reader->random = reader->random * 6364136223846793005u + 1442695040888963407u;
    return reader->random < reader->threshold;
}

/* True once after each edge. */
static inline bool pz_may_retry_probe(struct pz_event_reader *reader, int64_t last_probe_ns)
{
    bool first = reader->retried_after_ns != last_probe_ns;
    reader->retried_after_ns = last_probe_ns;
    return first;
}

/* Reads the events into `pending`; unless `keep`, only the other threads' are added. */
void pz_read_events(struct pz_event_reader *reader, bool entering, bool keep);

/* Writes at most a word for each slot. */
void pz_counting_put_pending(struct pz_thread *thread);

/* Changes to the wanted turn, as a stall. */
void pz_counting_switch_event_set(struct pz_thread *thread);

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
