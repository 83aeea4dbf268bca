/* A sink that tells which calls ended during some spans of time, so that a reader can find the one
 * that a wait was for.
 *
 * A *run* adds up the calls of one zone that ended on one thread during one span:
 *
 *     span           |------------------------------|
 *     calls   |==| |=====| |================| |=| |=====|
 *     run          from_ns           long_to_ns to_ns   late_to_ns
 */
#ifndef PZ_RUNS_H
#define PZ_RUNS_H

#include "replay/sink.h"
#include "replay/sorted_spans.h"

/* These two structures are also described to NumPy, in perfzone/recording/runs.py. */

struct pz_run_span {
    struct pz_sorted_span times;
    uint64_t least_ns; /* A run is dropped unless it, or its late call, covers this much. */
};

struct pz_run {
    uint64_t span, thread, zone;
    uint64_t calls; /* It is 0 if there is only a late call. */
    uint64_t from_ns, to_ns;
    uint64_t covered_ns; /* the part of `total_ns` that is in the span */
    uint64_t total_ns;
    uint64_t preempted_ns, blocked_ns; /* Time that was not measured counts as blocked. */
    uint64_t last_id;
    uint64_t longest_id, longest_ns;
    uint64_t long_to_ns; /* the end of the last call that took half as long as the longest */

    /* The *late* call was open as the span ended. Both are 0 if there was none. */
    uint64_t late_from_ns, late_to_ns;
};

struct pz_runs {
    struct pz_sink sink;
    const struct pz_catalog *catalog;

    /* The caller fills in these three. */
    const struct pz_run_span *spans;
    size_t span_count;   /* at most 65,536 */
    struct pz_map zones; /* those that are wanted */

    struct pz_vector runs; /* pz_run */
    struct pz_map numbers; /* one more than the index of each */
    struct pz_map reached; /* by thread, the latest end of any of its calls */
    size_t span_hint;      /* where the last search of the spans ended */
    size_t sweep_at;       /* the number of runs at which the small ones are next dropped */
};

void pz_runs_init(struct pz_runs *runs, const struct pz_catalog *catalog);

/* Drops the runs that are too small, once the replay is over. */
void pz_runs_finish(struct pz_runs *runs);

void pz_runs_free(struct pz_runs *runs);

#endif
