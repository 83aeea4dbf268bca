/* Keeps what perfzone allocates for itself out of the program's counts. */
#ifndef PZ_ALLOCATIONS_OWN_H
#define PZ_ALLOCATIONS_OWN_H

#include "allocations/tally.h"

static inline void pz_end_own_allocations(const bool *was_paused) { pz_tally_resume(*was_paused); }

/* Pauses the thread's tally until the end of the enclosing block, which must not call the program's
 * code. */
#define PZ_OWN_ALLOCATIONS                                                                         \
    __attribute__((cleanup(pz_end_own_allocations), unused)) bool pz_was_paused = pz_tally_pause()

#endif
