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
    return pz_unlikely(Py_TYPE(result)->tp_finalize) ||
           pz_unlikely(Py_TYPE(result)->tp_name[0] == '_');
}

/* These two handle every function and every state of the thread. */
void pz_function_begin_all(const pz_marker *marker, uint64_t key, PyThreadState *state);
void pz_function_end_all(pz_marker *marker, uint64_t key, PyObject *result, PyThreadState *state);

/* These two do the same, and are quicker for one plain zone and no switch of execution context. */

PZ_INLINE void pz_function_begin(const pz_marker *marker, uint64_t key, PyThreadState *state)
{
    const pz_zone_object *zone = marker->zone;
    if (pz_unlikely(marker->inner) || pz_unlikely(zone->ob_base.ob_size) ||
        pz_unlikely(!pz_private_begin(zone->id, key, pz_context_version(state))))
        pz_function_begin_all(marker, key, state);
}

PZ_INLINE void pz_function_end(pz_marker *marker, uint64_t key, PyObject *result,
                               PyThreadState *state)
{
    const pz_zone_object *zone = marker->zone;
    if (pz_unlikely(marker->inner) || pz_unlikely(zone->trial) || pz_result_may_be_lazy(result) ||
        pz_unlikely(!pz_private_end(zone->id, key, pz_context_version(state))))
        pz_function_end_all(marker, key, result, state);
}

/* Ends the calls that an exception of this type is leaving. It keeps any exception that is set. */
void pz_function_fail(const pz_marker *marker, uint64_t key, PyObject *type);

#endif
