#include "python/marks/wrappers.h"

#include "python/marks/function.h"
#include "python/marks/steps.h"

PZ_INLINE bool starts_with_zone(PyObject *const *args, Py_ssize_t count, Py_ssize_t least)
{
    if (pz_likely(count >= least && Py_IS_TYPE(args[0], &pz_zone_type)))
        return true;
    PyErr_SetString(PyExc_TypeError, "expected a zone");
    return false;
}

PyObject *pz_py_begin(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    if (!starts_with_zone(args, count, 1))
        return NULL;
    pz_function_begin((pz_zone_object *)args[0]);
    Py_RETURN_NONE;
}

/* Zones that hold a body. A code object hides its constants from the garbage collector, so a body
 * would keep its module's globals from ever being finalized. Under the GIL. */
static PyObject *holding_bodies;

static bool is_of_a_module(PyObject *globals)
{
    PyObject *name = PyDict_GetItemString(globals, "__name__");
    PyObject *module = name ? PyDict_GetItem(PyImport_GetModuleDict(), name) : NULL;
    return module && PyModule_Check(module) && PyModule_GetDict(module) == globals;
}

PyObject *pz_py_keep_body(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    if (!starts_with_zone(args, count, 2))
        return NULL;
    pz_zone_object *zone = (pz_zone_object *)args[0];
    if (holding_bodies && !zone->body && PyFunction_Check(args[1]) &&
        is_of_a_module(PyFunction_GET_GLOBALS(args[1]))) {
        if (PyList_Append(holding_bodies, args[0]))
            return NULL;
        zone->body = Py_NewRef(args[1]);
    }
    Py_RETURN_NONE;
}

PyObject *pz_py_begin_body(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    if (!starts_with_zone(args, count, 1))
        return NULL;
    pz_zone_object *zone = (pz_zone_object *)args[0];
    const pz_py_frame *frame = pz_frame(pz_thread_state());
    bool fits =
        zone->body && frame && PyFunction_GET_GLOBALS(zone->body) == pz_frame_globals(frame);
    PyObject *body = Py_NewRef(fits ? zone->body : Py_None);
    pz_function_begin(zone);
    return body;
}

PyObject *pz_py_hold_bodies(PyObject *Py_UNUSED(module), PyObject *wanted)
{
    PyObject *zones = holding_bodies;
#ifndef Py_GIL_DISABLED
    holding_bodies = wanted == Py_True ? PyList_New(0) : NULL;
#else
    (void)wanted;
#endif
    for (Py_ssize_t at = 0; zones && at < PyList_GET_SIZE(zones); at++)
        Py_CLEAR(((pz_zone_object *)PyList_GET_ITEM(zones, at))->body);
    Py_XDECREF(zones);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

PyObject *pz_py_end(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    if (!starts_with_zone(args, count, 1))
        return NULL;
    pz_zone_object *zone = (pz_zone_object *)args[0];
    if (pz_likely(count > 1)) {
        pz_function_end(zone);
        return Py_NewRef(args[1]);
    }
    PyObject *exception = PyErr_GetHandledException();
    pz_zone_fail(zone, pz_function_key(pz_thread_state()),
                 exception ? (PyObject *)Py_TYPE(exception) : NULL);
    Py_XDECREF(exception);
    Py_RETURN_NONE;
}

PyObject *pz_py_steps(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    return starts_with_zone(args, count, 2) ? pz_steps_new(args[0], args[1]) : NULL;
}
