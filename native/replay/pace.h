/* A sink for comparing the processes of a parallel job. Besides the totals, it keeps the times of a
 * sample of each node's calls, and the time of some zones in each frame. */
#ifndef PZ_PACE_H
#define PZ_PACE_H

#include "replay/summary.h"

enum { PZ_PACE_SAMPLES = 32 };

/* A node's `notes`: a systematic sample, of every `stride`th call. Processes that make as many
 * calls sample the same ones. perfzone/recording/ranks.py describes it to Python. */
struct pz_samples {
    uint64_t count, stride;
    struct {
        uint64_t ordinal, start_ns, duration_ns;
    } calls[PZ_PACE_SAMPLES];
};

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
