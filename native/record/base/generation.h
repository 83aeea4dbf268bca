/* The recorder's one lock, and the word through which threads learn that something changed. */
#ifndef PZ_RECORD_GENERATION_H
#define PZ_RECORD_GENERATION_H

#include <stdbool.h>
#include <stdint.h>

#include "support/compiler.h"

enum { PZ_GENERATION_RECORDING = 1, PZ_GENERATION_DISABLED = 2, PZ_GENERATION_STEP = 4 };

/* Every edge compares this with its thread's copy. It changes when a recording starts or stops,
 * and when there is news that each thread must act on. */
extern PZ_HIDDEN uint64_t pz_generation;

/* Guards all that threads share. It also holds off cancellation and preserves errno. */
void pz_lock(void);
void pz_unlock(void);

/* Whether this thread holds the lock or is taking it, as it may when a signal handler exits. */
bool pz_is_locking(void);

/* Moves to a new generation. Lock held. */
void pz_bump_generation(uint64_t flags_to_set, uint64_t flags_to_clear);

#endif
