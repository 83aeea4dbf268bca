/* Reads one thread's named events: those that the user asked for beyond the three default counters.
 * Only its own thread uses a reader. timing/counting.h opens and closes it. */
#ifndef PZ_RECORD_EVENT_READER_H
#define PZ_RECORD_EVENT_READER_H

#include "record/meters/other_threads.h"
#include "support/random.h"

struct pz_event_reader {
    struct pz_meter meter;
    bool direct;         /* The meter has only groups, whose counts can go straight to the block. */
    bool reads_tally;    /* A probe need read nothing but the thread's tally of allocations. */
    bool uses_registers; /* At least one group is read from user space. */
    bool follows_rings;  /* None of the events can happen without a page fault or a switch. */
    uint64_t ring_heads; /* of those two rings, at the latest reading */
    bool in_overhead;    /* The thread is between pz_overhead_begin and pz_overhead_end. */
    bool has_pending;
    bool sampling; /* The events are read for only some of the calls. */
    int event_set, wanted_event_set;
    uint64_t random;                 /* the state of the generator that picks those calls */
    uint64_t sample_threshold;       /* A call is picked if its random number is below this. */
    int explained_error;             /* the latest error of the meter's that has been recorded */
    int64_t retried_after_ns;        /* see pz_may_retry_probe */
    struct pz_counts_so_far pending; /* read, but not yet written */
    struct pz_other_threads other_threads;
};

/* Whether the events are to be read for the next call. The choice is random, so that it cannot fall
 * in step with a period of the program's. */
PZ_INLINE bool pz_sample_next_call(struct pz_event_reader *reader)
{
    if (!reader->sampling)
        return true;
    return pz_next_random(&reader->random) < reader->sample_threshold;
}

/* Allows one retry between any two recorded probes, so that retries cannot go on for ever. */
static inline bool pz_may_retry_probe(struct pz_event_reader *reader, int64_t last_probe_ns)
{
    bool first = reader->retried_after_ns != last_probe_ns;
    reader->retried_after_ns = last_probe_ns;
    return first;
}

/* Adds what has been counted since the last reading to `pending`. See pz_group_read for
 * `entering`. */
void pz_read_events(struct pz_event_reader *reader, bool entering);

/* Whether the reader has the peak resident size, and its probes leave that to the slow path. */
static inline bool pz_leaves_peak_unread(const struct pz_event_reader *reader)
{
    return reader && reader->reads_tally && reader->meter.resources.is_open[PZ_GAUGE_PEAK_RSS];
}

/* Drops what this thread has counted since the last reading, as the recorder's own work. The other
 * threads' counts are still added to `pending`. */
void pz_discard_own_events(struct pz_event_reader *reader);

#endif
