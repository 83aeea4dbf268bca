/* A sink that adds up only some calls and what is inside them, in trees of the reader's choosing.
 *
 * It can also tell what else was running during each of those calls. For that, a thread's time is
 * cut into *stretches*, in each of which one call was the innermost. And it can tell what a call's
 * thread did from the call's begin to its end, which is known even if the call's steps are not.
 * It lists the long stretches of the chosen calls, as any of those may be a wait for another
 * thread.
 */
#ifndef PZ_FOCUS_H
#define PZ_FOCUS_H

#include "replay/skipping.h"
#include "replay/sorted_spans.h"
#include "replay/summary.h"

/* The next five structures are also described to NumPy, in perfzone/recording/focus.py. */

/* What to do with one call. */
struct pz_choice {
    uint64_t call;    /* its id; the choices are sorted by this */
    int64_t tree;     /* that it is a top call of */
    uint64_t long_ns; /* If there are watches, its stretches of this length or more are listed. */
};

/* The span of one call, in which to look for concurrent calls. */
struct pz_watch {
    struct pz_sorted_span times;
    uint64_t thread;
    int64_t tree;
};

/* The time in one watch during which one zone was innermost on one thread. On the watched call's
 * own thread, the time for which that was preempted is left out. */
struct pz_overlap {
    uint64_t watch, thread, zone;
    uint64_t ns;
};

/* A stretch of a call that is in a tree, or one of its awaits. */
struct pz_long_stretch {
    uint64_t node, thread;
    uint64_t from_ns, to_ns;
    uint64_t blocked_ns, preempted_ns, preemptions;
    uint64_t is_await; /* If so, it is blocked throughout. */
};

/* What the thread did from begin to end of each of a node's calls, be they running or not. */
struct pz_thread_time {
    uint64_t off_cpu_ns;
    uint64_t preempted_ns; /* a part of that */
    uint64_t preemptions;  /* the switches among which that was shared */
    uint64_t seen_cpu_ns;  /* on a CPU, in stretches in which it is known which call was running */
    uint64_t calls;        /* that began meanwhile */

    /* These are about the node's own calls. */
    uint64_t own_cpu_ns; /* the part of `seen_cpu_ns` in which one of them was the innermost */
    uint64_t steps;      /* how many times they were suspended */
    uint64_t unmeasured; /* If any lacked CPU time or ended elsewhere, nothing here is valid. */
};

/* Calls mostly come in order, so each search starts at a hint: where the last one ended. */
struct pz_focus {
    struct pz_summary summary; /* each tree's number takes the place of a thread's */
    const struct pz_choice *choices;
    size_t choice_count, choice_hint;
    const struct pz_watch *watches;
    size_t watch_count, watch_hint;
    struct pz_vector overlaps;       /* pz_overlap */
    struct pz_map overlap_numbers;   /* one more than the index of each */
    struct pz_vector thread_times;   /* a pz_thread_time for each node, if there are watches */
    struct pz_vector long_stretches; /* pz_long_stretch */
    struct pz_map restored;          /* the node of each row that is in a tree, by its call's id */
    struct pz_vector threads;        /* pointers to the `item` of each thread */

    struct pz_interest interest;
    struct pz_ids followed; /* the calls that are in a tree */
    struct pz_vector spans; /* a pz_window for each watch */
};

/* The caller then fills in the choices and the watches. */
void pz_focus_init(struct pz_focus *focus, const struct pz_catalog *catalog);

/* Fills in `interest` from those. Returns false if memory runs out. */
bool pz_focus_find_interest(struct pz_focus *focus);

void pz_focus_free(struct pz_focus *focus);

#endif
