/* Begins and ends the calls of a marked function: one for each of its zones. */
#ifndef PZ_FUNCTION_H
#define PZ_FUNCTION_H

#include "python/marks/automatic.h"
#include "python/marks/marker.h"

/* marker(zone, origin, original_code, inner_marker_or_None) makes a Marker. */
PyObject *pz_py_marker(PyObject *module, PyObject *args);

/* Returns the key of a function's outermost call. Each zone inside that has the next key. */
PZ_INLINE uint64_t pz_function_key(const pz_py_frame *frame)
{
    return (uintptr_t)frame | PZ_KEY_PAIRED | (pz_frame_is_resumable(frame) ? PZ_KEY_RESUMABLE : 0);
}

enum { PZ_NEXT_KEY = 8 };

/* This quick test passes every coroutine, generator and the like, and few other results. */
PZ_INLINE bool pz_result_may_be_lazy(PyObject *result)
{
    return Py_TYPE(result)->tp_finalize || Py_TYPE(result)->tp_name[0] == '_';
}

PZ_INLINE void pz_function_begin(const pz_marker *marker, uint64_t key, PyThreadState *state)
{
    pz_zone_begin(marker->zone, key, state);
    while (pz_unlikely(marker->inner)) {
        marker = marker->inner;
        key += PZ_NEXT_KEY;
        pz_zone_begin(marker->zone, key, state);
    }
}

/* Does what pz_function_end() does, for a function with any number of zones. */
void pz_function_end_all(pz_marker *marker, uint64_t key, PyObject *result, PyThreadState *state);

PZ_INLINE void pz_function_end(pz_marker *marker, uint64_t key, PyObject *result,
                               PyThreadState *state)
{
    if (pz_unlikely(marker->inner || marker->zone->trial || pz_result_may_be_lazy(result)))
        pz_function_end_all(marker, key, result, state);
    else
        pz_sync_and_end(marker->zone->id, key, state);
}

/* Ends the calls that an exception of this type is leaving. It keeps any exception that is set. */
void pz_function_fail(const pz_marker *marker, uint64_t key, PyObject *type);

#endif
