#include "python/marks/wrappers.h"

#include "python/marks/automatic.h"
#include "python/marks/steps.h"

PZ_INLINE bool starts_with_zone(PyObject *const *args, Py_ssize_t count, Py_ssize_t least)
{
    if (pz_likely(count >= least && Py_IS_TYPE(args[0], &pz_zone_type)))
        return true;
    PyErr_SetString(PyExc_TypeError, "expected a zone");
    return false;
}

/* A wrapper makes both marks from its one frame. */
PZ_INLINE uint64_t key_of(const PyThreadState *state)
{
    return (uintptr_t)pz_frame(state) | PZ_KEY_PAIRED;
}

PyObject *pz_py_begin(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    if (!starts_with_zone(args, count, 1))
        return NULL;
    PyThreadState *state = pz_thread_state();
    pz_zone_begin((pz_zone_object *)args[0], key_of(state), state);
    Py_RETURN_NONE;
}

PyObject *pz_py_end(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    if (!starts_with_zone(args, count, 1))
        return NULL;
    pz_zone_object *zone = (pz_zone_object *)args[0];
    PyThreadState *state = pz_thread_state();
    if (pz_likely(count > 1)) {
        pz_end_settled(zone->id, key_of(state), state);
        if (pz_unlikely(zone->trial))
            pz_judge(zone, key_of(state), state);
        return Py_NewRef(args[1]);
    }
    PyObject *exception = PyErr_GetHandledException();
    pz_zone_fail(zone, key_of(state), exception ? (PyObject *)Py_TYPE(exception) : NULL);
    Py_XDECREF(exception);
    Py_RETURN_NONE;
}

PyObject *pz_py_steps(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    return starts_with_zone(args, count, 2) ? pz_steps_new(args[0], args[1]) : NULL;
}
