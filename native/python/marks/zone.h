/* What pz.zone() returns. It holds no state of any call, so threads and recursion can share it. */
#ifndef PZ_ZONE_H
#define PZ_ZONE_H

#include "python/marks/execution_context.h"
#include "python/marks/values.h"

/* How a zone of --auto has done so far. */
struct pz_trial {
    PyObject *code; /* the function's own */
    uint64_t calls, long_calls;
    int64_t total_ns;
    bool dropped;
};

typedef struct {
    PyObject_VAR_HEAD /* counts the tags */
    vectorcallfunc vectorcall;
    uint32_t id;
    PyObject *place;        /* (name, file, line) */
    PyObject *keys;         /* of the tags, or NULL */
    struct pz_trial *trial; /* or NULL */
    PyObject *body;         /* the function that its trampoline calls, or NULL */
    struct pz_held_value tags[];
} pz_zone_object;

extern PyTypeObject pz_zone_type;

bool pz_zone_type_ready(void);

/* Registers the zone, unless `overflows`. `name` has been checked. */
pz_zone_object *pz_zone_new(PyObject *name, PyObject *file, int line, bool overflows);

/* The same zone with tags, given as a vectorcall gives keywords. */
PyObject *pz_zone_tagged(pz_zone_object *zone, PyObject *const *values, PyObject *keys);

/* Calls perfzone.instrument.decorate.decorate(target, zone, **tags). `zone` may be None. */
PyObject *pz_decorate(PyObject *target, PyObject *zone, PyObject *const *values, PyObject *keys);

PZ_INLINE void pz_begin_settled(uint32_t zone, uint64_t key, PyThreadState *state)
{
    for (uint64_t context = pz_context(state); pz_unlikely(!pz_private_begin(zone, key, context));)
        context = pz_settle(state);
}

PZ_INLINE void pz_end_settled(uint32_t zone, uint64_t key, PyThreadState *state)
{
    for (uint64_t context = pz_context(state); pz_unlikely(!pz_private_end(zone, key, context));)
        context = pz_settle(state);
}

PZ_INLINE void pz_zone_put_tags(const pz_zone_object *zone)
{
    for (Py_ssize_t at = 0; at < zone->ob_base.ob_size; at++)
        pz_private_annotate(PZ_TAG, &zone->tags[at].value);
}

PZ_INLINE void pz_zone_begin(const pz_zone_object *zone, uint64_t key, PyThreadState *state)
{
    pz_begin_settled(zone->id, key, state);
    pz_zone_put_tags(zone);
}

/* Ends a call that an exception of this type is leaving. */
void pz_zone_fail(const pz_zone_object *zone, uint64_t key, PyObject *type);

#endif
