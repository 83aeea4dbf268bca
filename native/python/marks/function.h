/* The marks of a function that is a zone, by a wrapper or by monitoring. */
#ifndef PZ_FUNCTION_H
#define PZ_FUNCTION_H

#include "python/marks/automatic.h"

/* Both are made from the function's one frame. */
PZ_INLINE uint64_t pz_function_key(const PyThreadState *state)
{
    return (uintptr_t)pz_frame(state) | PZ_KEY_PAIRED;
}

PZ_INLINE void pz_function_begin(const pz_zone_object *zone)
{
    PyThreadState *state = pz_thread_state();
    pz_zone_begin(zone, pz_function_key(state), state);
}

PZ_INLINE void pz_function_end(pz_zone_object *zone)
{
    PyThreadState *state = pz_thread_state();
    pz_end_settled(zone->id, pz_function_key(state), state);
    if (pz_unlikely(zone->trial))
        pz_judge(zone, pz_function_key(state), state);
}

#endif
