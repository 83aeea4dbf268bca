/* A sink that adds calls up by their path of zones. Its memory does not grow with their number. */
#ifndef PZ_SUMMARY_H
#define PZ_SUMMARY_H

#include "replay/histogram.h"
#include "replay/sink.h"

/* Below this many levels a path grows only by names that are new to it, so recursion of any depth
 * makes few nodes. */
enum { PZ_SUMMARY_LEVELS = 48 };

struct pz_node_event {
    uint64_t sum;
    uint64_t missing_calls;
};

struct pz_node {
    uint32_t zone; /* in a root: the thread's number */
    uint32_t name;
    uint32_t index;
    uint32_t level; /* 0 in a root */
    struct pz_node *parent;
    struct pz_node *latest_child;
    struct pz_node *follower; /* the sibling that came next last time, and probably will again */
    bool repeats; /* it is one of the deep nodes, and its name is among those above it */

    uint64_t calls; /* that finished */
    uint64_t total_ns;
    uint64_t self_ns;
    uint64_t min_ns, max_ns;
    uint64_t plain_ns; /* the total of calls that the fields below leave out, having all zeros */
    struct pz_histogram histogram;

    uint64_t statuses[PZ_UNFINISHED + 1]; /* PZ_OK is not counted */
    uint64_t unseen_calls;
    uint64_t broken_calls;
    uint64_t active_ns;
    uint64_t yielded_ns;
    uint64_t stall_ns;
    struct pz_node_event events[];
};

struct pz_summary {
    struct pz_sink sink;
    const struct pz_catalog *catalog;
    bool by_thread;
    struct pz_vector nodes; /* pointers; a parent comes before its children */
    struct pz_map children;
    struct pz_map deep_names;
};

void pz_summary_init(struct pz_summary *summary, const struct pz_catalog *catalog, bool by_thread);
void pz_summary_free(struct pz_summary *summary);

#endif
