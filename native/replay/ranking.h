/* A sink that finds the ids of the slowest calls of some zones. */
#ifndef PZ_RANKING_H
#define PZ_RANKING_H

#include "replay/sink.h"

struct pz_ranked {
    uint64_t duration_ns, id;
};

struct pz_ranking {
    struct pz_sink sink;
    size_t count;           /* how many calls are wanted */
    uint64_t threshold_ns;  /* a faster call cannot be one of them */
    struct pz_map zones;    /* for the caller to fill in */
    struct pz_vector calls; /* pz_ranked: the slowest, mixed with some others */
};

void pz_ranking_init(struct pz_ranking *ranking, size_t count);
void pz_ranking_free(struct pz_ranking *ranking);

#endif
