/* A *stratum* is one set of calls in a census: exact totals of them all, and a bounded sample.
 *
 * The sample joins several, each of which keeps the calls with the lowest of some *priority*. They
 * share each call's draw, as sampling.h describes, so a call's chance is the highest of them.
 */
#ifndef PZ_STRATUM_H
#define PZ_STRATUM_H

#include "replay/sampling.h"
#include "support/map.h"
#include "support/vector.h"

enum pz_priority {
    PZ_UNIFORMLY, /* for whatever needs calls that are alike in their chance */
    PZ_BY_SIZE,   /* for the tail, and for sums that a few calls decide */
    PZ_BY_PLACE,  /* dense at the start of each thread, for a warm-up */
    PZ_SLOWEST,   /* These are certain, and so are the next. */
    PZ_SLOWEST_UNPREEMPTED,
    PZ_PRIORITIES
};

/* A call in the sample. perfzone/recording/census.py describes this and the next two to NumPy. */
struct pz_pick {
    uint64_t id;
    uint32_t file;
    uint32_t is_first; /* It is among the first calls of its process, which are all kept. */
    uint64_t place;    /* how many of the stratum's calls had ended before it on its thread */
    uint64_t number;   /* the same for all threads */
    double size;       /* its duration, or that for each of its items */
    double unpreempted_size;
    double draw;
    double chance; /* set by pz_stratum_close() */
};

struct pz_sum {
    uint64_t calls;
    double total;
};

/* The histogram of sizes has a page for each doubling from 2^-64 on, made when it is needed. */
enum { PZ_CELL_BITS = 7, PZ_CELLS_IN_A_PAGE = 1 << PZ_CELL_BITS, PZ_PAGES = 128 };

struct pz_stratum {
    uint64_t calls;
    double total_ns, items;
    double least, most; /* sizes */
    struct pz_sum *pages[PZ_PAGES];
    struct pz_vector cpus; /* a uint64_t for each: its calls */

    struct pz_vector picks;
    double
        limits[PZ_PRIORITIES]; /* A call is picked if any of its priorities is under its limit. */
    size_t thin_at;            /* so many picks */

    /* The latest call's thread and the next place on it, and the next place on each other one. */
    uint64_t thread, place;
    struct pz_map places;

    struct pz_sum events[];
};

/* What a stratum is told of a call. */
struct pz_offer {
    struct pz_pick pick;
    uint64_t thread; /* unique among all files */
    double duration_ns, items;
    int32_t cpu;          /* or -1 */
    const double *events; /* negative where the call has no exact count */
    size_t event_count;
};

/* How many calls a stratum's sample is to have. */
struct pz_quota {
    size_t calls;                   /* in the uniform part; the others are in proportion */
    size_t slowest;                 /* at least so many */
    const struct pz_stratum *whole; /* If given, its uniform and sized picks are kept here too. */
};

/* Returns NULL if memory runs out, as those that return a bool return false. */
struct pz_stratum *pz_stratum_new(size_t event_count);
void pz_stratum_free(struct pz_stratum *stratum);

bool pz_stratum_add(struct pz_stratum *stratum, const struct pz_offer *offer,
                    const struct pz_quota *quota);

/* Thins the sample for the last time, and works out each pick's chance. */
bool pz_stratum_close(struct pz_stratum *stratum, const struct pz_quota *quota);

/* Appends a pz_sum for each cell of the histogram that has calls, from the smallest up. */
bool pz_stratum_cells(const struct pz_stratum *stratum, struct pz_vector *cells);

#endif
