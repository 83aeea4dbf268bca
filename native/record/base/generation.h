/* The generation: the one word through which threads learn that something has changed.
 *
 * Starting, stopping, switching off, pausing, changing an attribute and posting a cross-thread end
 * all bump it. Every probe compares it with its thread's copy, and a thread that finds a difference
 * catches up by itself (threads/attach.c). So no thread ever has to wait for another.
 */
#ifndef PZ_RECORD_GENERATION_H
#define PZ_RECORD_GENERATION_H

#include <stdint.h>

#include "support/compiler.h"

/* The four lowest bits are flags, and the others count the bumps. */
enum {
    PZ_GENERATION_RECORDING = 1,
    PZ_GENERATION_DISABLED = 2,
    PZ_GENERATION_SIMULATING = 4, /* A simulator wants its markers, with or without a recording. */
    PZ_GENERATION_PAUSED = 8,     /* from outside, whereas DISABLED is the program's own switch */
    PZ_GENERATION_STEP = 16,

    PZ_GENERATION_LEAVES_OUT = PZ_GENERATION_DISABLED | PZ_GENERATION_PAUSED, /* new calls */
};

/* It is written under the lock, and read without it by the fast path. */
extern PZ_HIDDEN uint64_t pz_generation;

/* Moves to a new generation. Needs the lock. */
void pz_bump_generation(uint64_t flags_to_set, uint64_t flags_to_clear);

#endif
