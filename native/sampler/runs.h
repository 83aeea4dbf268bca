/* Merges the samples of a thread or a suspended task that stays where it is. */
#ifndef PZ_SAMPLER_RUNS_H
#define PZ_SAMPLER_RUNS_H

#include "sampler/sections.h"

/* Start from {0}. */
struct pz_runs {
    struct pz_vector open;  /* the latest run of each thread and suspended task */
    struct pz_map by_owner; /* one more than the index in `open` */
    uint64_t lost;          /* how many samples the encoder has refused */
};

/* Adds a sample as pz_samples_add() does. The run that it ends, if any, goes to the encoder. */
void pz_runs_add(struct pz_runs *runs, struct pz_encoder *encoder,
                 const struct pz_sample_record *sample, bool is_unchanged);

/* Ends the runs that are due to be written, and returns the time before which none is left open.
 * A run is due at once if it is the first in its place, so that a live reader soon sees that. */
int64_t pz_runs_end_due(struct pz_runs *runs, struct pz_encoder *encoder, int64_t now_ns);

/* Ends every run, and frees the memory. */
void pz_runs_end_all(struct pz_runs *runs, struct pz_encoder *encoder);

#endif
