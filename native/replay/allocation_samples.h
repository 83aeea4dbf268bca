/* A sink that lists allocation samples, and says which of some calls each one fell in. A sample
 * belongs to every call that was on its thread's stack, as a count does. */
#ifndef PZ_REPLAY_ALLOCATION_SAMPLES_H
#define PZ_REPLAY_ALLOCATION_SAMPLES_H

#include "replay/ids.h"
#include "replay/sink.h"

/* perfzone/recording/allocation_samples.py describes these two as well. */
struct pz_listed_sample {
    struct pz_allocation_record record;
    uint64_t stack; /* where its frames begin in `frames` */
    uint32_t samples;
    uint8_t kind;
    uint8_t is_exact;
    uint16_t is_kept; /* It comes from a snapshot, which has it again for each call around it. */
};

struct pz_sample_owner {
    uint64_t sample; /* an index into `samples` */
    uint64_t call;
};

struct pz_allocation_samples {
    struct pz_sink sink;

    /* For the caller to fill in. A sample outside all of `calls` is listed only if its kind has a
     * bit in `kinds_anywhere`. */
    struct pz_ids calls;
    uint32_t kinds_anywhere;

    struct pz_vector samples; /* pz_listed_sample */
    struct pz_vector owners;  /* pz_sample_owner */
    struct pz_vector frames;  /* 32-bit ids. Each distinct stack is here once, and ends with a 0. */
    struct pz_vector unknown; /* the ids of the chosen calls whose samples cannot be told apart */
    struct pz_map stacks;     /* by a stack's hash, one more than its place in `frames` */
};

void pz_allocation_samples_init(struct pz_allocation_samples *listing);
void pz_allocation_samples_free(struct pz_allocation_samples *listing);

#endif
