/* Begins and ends calls for the generated wrappers, and caches the bodies of trampolines. */

#include "python/marks/wrappers.h"

#include "python/marks/function.h"
#include "python/marks/steps.h"

/* Raises TypeError and returns false, unless there are enough arguments and the first is a zone. */
PZ_INLINE bool check_arguments(PyObject *const *args, Py_ssize_t count, Py_ssize_t min_count)
{
    if (pz_likely(count >= min_count && Py_IS_TYPE(args[0], &pz_zone_type)))
        return true;
    PyErr_SetString(PyExc_TypeError, "expected a zone");
    return false;
}

PyObject *pz_py_begin(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    if (!check_arguments(args, count, 1))
        return NULL;
    pz_function_begin((pz_zone_object *)args[0]);
    Py_RETURN_NONE;
}

/* A list of the zones that have cached a body, or NULL while caching is off. The GIL guards it.
 *
 * The bodies must be released by hand. A code object hides its constants, the zone among them, from
 * the garbage collector, so a body would keep its module's globals from ever being finalized. */
static PyObject *zones_with_bodies;

/* Whether these are the globals of a module in sys.modules, rather than a dict given to exec(). */
static bool is_module_namespace(PyObject *globals)
{
    PyObject *name = PyDict_GetItemString(globals, "__name__");
    PyObject *module = name ? PyDict_GetItem(PyImport_GetModuleDict(), name) : NULL;
    return module && PyModule_Check(module) && PyModule_GetDict(module) == globals;
}

PyObject *pz_py_keep_body(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    if (!check_arguments(args, count, 2))
        return NULL;
    pz_zone_object *zone = (pz_zone_object *)args[0];
    if (zones_with_bodies && !zone->body && PyFunction_Check(args[1]) &&
        is_module_namespace(PyFunction_GET_GLOBALS(args[1]))) {
        if (PyList_Append(zones_with_bodies, args[0]) < 0)
            return NULL;
        zone->body = Py_NewRef(args[1]);
    }
    Py_RETURN_NONE;
}

PyObject *pz_py_begin_body(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    if (!check_arguments(args, count, 1))
        return NULL;
    pz_zone_object *zone = (pz_zone_object *)args[0];
    const pz_py_frame *frame = pz_frame(pz_thread_state());
    /* The same code may also be run with other globals, and then needs another body. */
    bool is_usable =
        zone->body && frame && PyFunction_GET_GLOBALS(zone->body) == pz_frame_globals(frame);
    PyObject *body = Py_NewRef(is_usable ? zone->body : Py_None);
    pz_function_begin(zone);
    return body;
}

PyObject *pz_py_hold_bodies(PyObject *Py_UNUSED(module), PyObject *wanted)
{
    PyObject *zones = zones_with_bodies;
#ifndef Py_GIL_DISABLED
    zones_with_bodies = wanted == Py_True ? PyList_New(0) : NULL;
#else
    (void)wanted;
#endif
    if (zones) {
        for (Py_ssize_t at = 0; at < PyList_GET_SIZE(zones); at++)
            Py_CLEAR(((pz_zone_object *)PyList_GET_ITEM(zones, at))->body);
        Py_DECREF(zones);
    }
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

PyObject *pz_py_end(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    if (!check_arguments(args, count, 1))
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
    if (!check_arguments(args, count, 2))
        return NULL;
    return pz_steps_new(args[0], args[1]);
}
