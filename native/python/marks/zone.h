/* The Zone type, which pz.zone() returns, and the functions that begin and end a call of one. A
 * zone holds no state of any call, so threads and recursion can share it. */
#ifndef PZ_ZONE_H
#define PZ_ZONE_H

#include "python/marks/execution_context.h"
#include "python/marks/values.h"

/* A zone that --auto has added is on trial: its first calls decide whether it is worth keeping (see
 * automatic.c). This is how they have gone so far. */
struct pz_trial {
    uint64_t calls, long_calls;
    int64_t total_ns;
    bool dropped;
};

typedef struct pz_zone_object {
    PyObject_VAR_HEAD /* Its size is the number of tags. */
    vectorcallfunc vectorcall;
    uint32_t id;            /* the recorder's */
    PyObject *definition;   /* (name, file, line) */
    PyObject *tag_keys;     /* a tuple, or NULL */
    struct pz_trial *trial; /* NULL unless --auto added the zone */
    struct pz_held_value tags[];
} pz_zone_object;

extern PyTypeObject pz_zone_type;

/* Spares the interpreter from counting references to an object that is never freed. From Python
 * 3.12 counting is a tenth of the cost of a `with`. No other thread may have the object yet. */
PZ_INLINE void pz_make_immortal(PyObject *object)
{
#if PZ_PUBLIC_API_ONLY || PY_VERSION_HEX < 0x030c0000
    (void)object;
#elif defined(Py_GIL_DISABLED)
    Py_SET_REFCNT(object, (Py_ssize_t)UINT32_MAX + 1);
#else
    Py_SET_REFCNT(object, Py_REFCNT(Py_None));
#endif
}

/* Call this once, as the module loads. Returns false with an exception. */
bool pz_zone_type_ready(void);

/* Makes a zone and registers it with the recorder. If it `overflows` a limit on names, its calls go
 * to PZ_OVERFLOW_ZONE instead. `name` must have passed pz_checked_name(). */
pz_zone_object *pz_zone_new(PyObject *name, PyObject *file, int line, bool overflows);

/* Returns a copy of the zone with tags, which are given as a vectorcall gives keywords. */
PyObject *pz_zone_tagged(pz_zone_object *zone, PyObject *const *values, PyObject *keys);

/* Decorating is done in Python, which is a layer above this. So the package hands down a function
 * that returns the module with `decorate` and `rebuild_zone`. */
PyObject *pz_py_set_decorator_loader(PyObject *module, PyObject *loader);

/* Calls that module's decorate(target, zone, tags). `zone` may be None. */
PyObject *pz_decorate(PyObject *target, PyObject *zone, PyObject *const *values, PyObject *keys);

/* The recorder refuses a begin or an end if the thread may have switched to another execution
 * context. These two then sync (see execution_context.h) and try again. */

PZ_INLINE void pz_sync_and_begin(uint32_t zone, uint64_t key, PyThreadState *state)
{
    uint64_t version = pz_context_version(state);
    while (pz_unlikely(!pz_private_begin(zone, key, version)))
        version = pz_sync_context(state);
}

PZ_INLINE void pz_sync_and_end(uint32_t zone, uint64_t key, PyThreadState *state)
{
    uint64_t version = pz_context_version(state);
    while (pz_unlikely(!pz_private_end(zone, key, version)))
        version = pz_sync_context(state);
}

/* Sets the zone's tags on the call that has just begun. */
PZ_INLINE void pz_zone_record_tags(const pz_zone_object *zone)
{
    for (Py_ssize_t at = 0; at < zone->ob_base.ob_size; at++)
        pz_private_annotate(PZ_TAG, &zone->tags[at].value);
}

PZ_INLINE void pz_zone_begin(const pz_zone_object *zone, uint64_t key, PyThreadState *state)
{
    pz_sync_and_begin(zone->id, key, state);
    pz_zone_record_tags(zone);
}

/* Recognises GeneratorExit, and the exceptions with which asyncio, Trio and greenlet cancel work.
 */
bool pz_is_cancellation(PyTypeObject *type);

/* Ends a call that an exception of this type is leaving. `type` is NULL if it is not known. */
void pz_zone_fail(const pz_zone_object *zone, uint64_t key, PyObject *type);

#endif
