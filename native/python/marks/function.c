/* Makes markers, and handles the less usual ends of a marked function's call. */

#include "python/marks/function.h"

#include "python/marks/loaded_modules.h"

PyObject *pz_py_marker(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *zone, *original, *inner;
    int origin;
    if (!PyArg_ParseTuple(args, "O!iOO", &pz_zone_type, &zone, &origin, &original, &inner))
        return NULL;
    if (inner != Py_None && !Py_IS_TYPE(inner, &pz_marker_type))
        return PyErr_Format(PyExc_TypeError, "expected a marker or None");
    pz_marker *marker = PyObject_New(pz_marker, &pz_marker_type);
    if (marker) {
        marker->zone = (pz_zone_object *)Py_NewRef(zone);
        marker->inner = inner == Py_None ? NULL : (pz_marker *)Py_NewRef(inner);
        marker->original = Py_NewRef(original);
        marker->code_id = 0;
        marker->origin = origin;
        marker->is_inline = false;
        marker->warned_in_generation = 0;
    }
    return (PyObject *)marker;
}

/* Says what kind of thing `result` is, if its code runs only after it has been returned. Going by
 * the type's name takes in Cython's coroutines and generators, and imports nothing. */
static const char *lazy_kind(PyObject *result)
{
    static const struct {
        const char *type, *kind;
    } lazy_types[] = {
        {"coroutine", "a coroutine"},
        {"iterable_coroutine", "a coroutine"},
        {"generator", "a generator"},
        {"async_generator", "an async generator"},
        {"_GeneratorContextManager", "a context manager"},
        {"_AsyncGeneratorContextManager", "a context manager"},
    };
    const char *name = Py_TYPE(result)->tp_name;
    const char *last_dot = strrchr(name, '.');
    for (size_t at = 0; at < pz_length(lazy_types); at++)
        if (strcmp(last_dot ? last_dot + 1 : name, lazy_types[at].type) == 0)
            return lazy_types[at].kind;
    return NULL;
}

static void warn_of_lazy_result(const pz_zone_object *zone, const char *kind)
{
    struct pz_overhead overhead = pz_private_overhead_begin();
    PyObject *message = PyUnicode_FromFormat(
        "zone %.200R returned %s, whose work comes after the call and is not in its time; put the "
        "zone directly above the `def` that does the work, or a `with pz.zone` around its use",
        PyTuple_GET_ITEM(zone->definition, 0), kind);
    const char *text = message ? PyUnicode_AsUTF8(message) : NULL;
    if (text)
        pz_private_warn(text);
    Py_XDECREF(message);
    pz_discard_error();
    pz_private_overhead_end(overhead);
}

/* Warns if `result` is a coroutine or the like, whose work will not be in the call's time. */
static void check_result(pz_marker *marker, PyObject *result)
{
    /* Whoever marks many functions at once has those that do the work among them. */
    if (marker->origin == PZ_BY_WILDCARD || marker->origin == PZ_BY_AUTO)
        return;
    uint64_t generation = pz_load(pz_private_idling().generation);
    bool is_recording = generation & 1;
    if (!is_recording || pz_load(&marker->warned_in_generation) == generation)
        return;
    const char *kind = lazy_kind(result);
    if (kind) {
        pz_store(&marker->warned_in_generation, generation);
        warn_of_lazy_result(marker->zone, kind);
    }
}

void pz_function_begin_all(const pz_marker *marker, uint64_t key, PyThreadState *state)
{
    for (; marker; marker = marker->inner, key += PZ_NEXT_KEY)
        pz_zone_begin(marker->zone, key, state);
}

void pz_function_end_all(pz_marker *marker, uint64_t key, PyObject *result, PyThreadState *state)
{
    if (marker->inner)
        pz_function_end_all(marker->inner, key + PZ_NEXT_KEY, result, state);
    pz_sync_and_end(marker->zone->id, key, state);
    if (key & PZ_KEY_RESUMABLE)
        return;
    if (marker->zone->trial)
        pz_update_trial(marker, key, state);
    else if (pz_result_may_be_lazy(result))
        check_result(marker, result);
}

void pz_function_fail(const pz_marker *marker, uint64_t key, PyObject *type)
{
    if (marker->inner)
        pz_function_fail(marker->inner, key + PZ_NEXT_KEY, type);
    pz_zone_fail(marker->zone, key, type);
}
