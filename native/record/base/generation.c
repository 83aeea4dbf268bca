/* Holds the generation, which generation.h explains. */
#include "record/base/generation.h"

uint64_t pz_generation;

void pz_bump_generation(uint64_t flags_to_set, uint64_t flags_to_clear)
{
    uint64_t next = pz_generation + PZ_GENERATION_STEP;
    pz_release(&pz_generation, (next | flags_to_set) & ~flags_to_clear);
}
