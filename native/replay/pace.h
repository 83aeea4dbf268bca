/* A sink for comparing the processes of a parallel job. Besides the totals, it keeps the times of a
 * sample of each node's calls, and the time of some zones in each frame. */
#ifndef PZ_PACE_H
#define PZ_PACE_H

#include "replay/summary.h"

enum {
    PZ_PACE_SYSTEMATIC = 32,
    PZ_PACE_EXTREMES = 12, /* of each kind */
    PZ_PACE_SAMPLES = PZ_PACE_SYSTEMATIC + 2 * PZ_PACE_EXTREMES,
};

/* One call. perfzone/recording/paces.py describes it to Python. */
struct pz_sample {
    uint64_t ordinal, start_ns, duration_ns;
    uint64_t previous_start_ns; /* that of the node's call before it, or its own if there is none */
    uint64_t is_systematic;
};

/* The calls that have had the greatest values of some measure. */
struct pz_extremes {
    size_t count;
    size_t least; /* the one to be replaced next, once all are in use */
    uint64_t values[PZ_PACE_EXTREMES];
    struct pz_sample calls[PZ_PACE_EXTREMES];
};

/* A node's `notes`. The systematic sample has every `stride`th call, so processes that make as many
 * calls sample the same ones. It misses a rare delay, which the extremes catch: a process that
 * waits has a slow call, and the one that it waits for ends that call long after its previous one.
 */
struct pz_samples {
    uint64_t count, stride;
    uint64_t previous_start_ns;
    struct pz_sample calls[PZ_PACE_SYSTEMATIC];
    struct pz_extremes slowest, latest;
};

/* Copies each sampled call once, and returns how many there are. `samples` may be NULL. */
size_t pz_samples_list(const struct pz_samples *samples, struct pz_sample calls[PZ_PACE_SAMPLES]);

struct pz_pace {
    struct pz_summary summary;

    /* If there are frames: for each, the self time of these zones on the thread that marked it. */
    struct pz_map zones;
    struct pz_vector frames; /* pz_frame_record */
    uint64_t *frame_ns;
    size_t hint; /* the frame in which the last call ended */
};

void pz_pace_init(struct pz_pace *pace, const struct pz_catalog *catalog);
void pz_pace_free(struct pz_pace *pace);

#endif
