/* Cheap random numbers, for choosing samples. */
#ifndef PZ_SUPPORT_RANDOM_H
#define PZ_SUPPORT_RANDOM_H

#include <stdint.h>

#include "support/compiler.h"

/* This is Knuth's linear congruential generator. Only the high bits of a result are of any use. */
PZ_INLINE uint64_t pz_next_random(uint64_t *state)
{
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return *state;
}

#endif
