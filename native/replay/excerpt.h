/* Sinks that find the calls of an excerpt, so that a later replay can see those alone. */
#ifndef PZ_EXCERPT_H
#define PZ_EXCERPT_H

#include "replay/replay.h"

/* Either the calls that overlap a span, or some given calls with all that they hold and launch. A
 * launch can come first in the file, so those take two replays. */
struct pz_excerpt {
    struct pz_sink sink;
    struct pz_window span; /* empty if the calls are given */
    int64_t first_frame,
        last_frame; /* if not -1, these choose the GPU zones in place of the span */
    struct pz_ids ids;
    struct pz_vector links; /* from a snapshot's calls to their parents, while it loads */
};

void pz_excerpt_init(struct pz_excerpt *excerpt);

struct pz_ranked {
    uint64_t duration_ns, id;
};

/* The slowest calls of some zones. */
struct pz_ranking {
    struct pz_sink sink;
    size_t count;
    uint64_t threshold_ns; /* to get in */
    struct pz_map zones;
    struct pz_vector calls; /* pz_ranked: those, and some others */
};

void pz_ranking_init(struct pz_ranking *ranking, size_t count);
void pz_ranking_free(struct pz_ranking *ranking);

#endif
