/* A sink that adds up only some calls and what is inside them, in trees of the reader's choosing.
 *
 * It can also tell what else was running during each of those calls. For that, a thread's time is
 * cut into *stretches*, in each of which one call was the innermost.
 */
#ifndef PZ_FOCUS_H
#define PZ_FOCUS_H

#include "replay/summary.h"

enum { PZ_NO_TREE = -1, PZ_SAME_TREE = -2 };

/* perfzone/recording/focus.py describes these to NumPy. */
struct pz_choice {
    uint64_t call; /* in ascending order */
    int64_t tree;  /* that it begins; or none, or that of its parent */
    double items;  /* that it handled, or NaN */
};

struct pz_watch {
    uint64_t from_ns; /* in ascending order */
    uint64_t to_ns;
    uint64_t max_to_ns; /* the latest `to_ns` so far */
    uint64_t thread;
    int64_t tree;
};

/* The time in one watch during which one zone was innermost on one thread. */
struct pz_overlap {
    uint64_t watch, thread, zone;
    uint64_t ns;
    uint64_t ended_ns; /* the part in stretches that were over before the watch was */
};

/* A node's `notes`: its calls that had items. */
struct pz_items {
    double items;
    uint64_t calls, total_ns;
};

struct pz_focus {
    struct pz_summary summary;
    const struct pz_choice *choices;
    size_t choice_count, choice_hint;
    const struct pz_watch *watches;
    size_t watch_count, watch_hint;
    struct pz_vector overlaps;
    struct pz_map overlap_numbers;
};

/* The choices and watches are then to be filled in. */
void pz_focus_init(struct pz_focus *focus, const struct pz_catalog *catalog);
void pz_focus_free(struct pz_focus *focus);

#endif
