/* Begins and ends a call of a function that is a zone, whether a wrapper (wrappers.h) or
 * sys.monitoring (monitored.h) has made it one. */
#ifndef PZ_FUNCTION_H
#define PZ_FUNCTION_H

#include "python/marks/automatic.h"

/* Returns the call's key. Its begin and its end are both made from the one running frame. */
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
    pz_sync_and_end(zone->id, pz_function_key(state), state);
    if (pz_unlikely(zone->trial))
        pz_update_trial(zone, pz_function_key(state), state);
}

#endif
