/* A sink that keeps totals, and what is needed to compare one process's pace with another's. */
#ifndef PZ_PACE_H
#define PZ_PACE_H

#include "replay/summary.h"

enum { PZ_PACE_SAMPLES = 32 };

/* A node's `notes`: calls spread evenly over the run. Processes that make as many calls sample the
 * same ones. perfzone/recording/ranks.py describes it to Python. */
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
    size_t hint;
};

void pz_pace_init(struct pz_pace *pace, const struct pz_catalog *catalog);
void pz_pace_free(struct pz_pace *pace);

#endif
