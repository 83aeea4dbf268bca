/* Begins and ends the garbage collector's zone, and tags it with what the collector reports. */

#include "python/marks/gc_zone.h"

#include "python/marks/zone.h"

/* The recorder's ids for the zone and for its tags' keys, registered at the first collection. They
 * need no lock, as Python runs one collection at a time. */
static struct {
    uint32_t zone;
    uint32_t generation_key;
    uint32_t collected_key;
} ids;

static struct pz_text text_of(const char *string)
{
    return (struct pz_text){string, strlen(string)};
}

/* Tags the innermost open call with info[field], if that is an int. */
static void tag_collection(PyObject *info, const char *field, uint32_t key)
{
    PyObject *number = PyDict_GetItemString(info, field);
    if (number && PyLong_Check(number)) {
        struct pz_value value = {.key = key, .type = PZ_INT, .bits = PyLong_AsSize_t(number)};
        pz_private_annotate(PZ_TAG, &value);
    }
}

PyObject *pz_py_on_collection(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    if (count != 2 || !PyUnicode_Check(args[0]) || !PyDict_Check(args[1]))
        return PyErr_Format(PyExc_TypeError, "expected a phase and a dict");
    PyObject *phase = args[0];
    PyObject *info = args[1];
    if (!ids.collected_key) {
        ids.zone = pz_private_zone(text_of("gc"), "", 0, PZ_ZONE_AUTOMATIC);
        ids.generation_key = pz_private_string(text_of("generation"));
        ids.collected_key = pz_private_string(text_of("collected"));
    }
    uint64_t key = PZ_NO_FRAME_KEY | PZ_KEY_PAIRED;
    if (PyUnicode_CompareWithASCIIString(phase, "start") == 0) {
        pz_sync_and_begin(ids.zone, key, pz_thread_state());
        tag_collection(info, "generation", ids.generation_key);
    } else {
        if (pz_private_is_innermost(key))
            tag_collection(info, "collected", ids.collected_key);
        pz_sync_and_end(ids.zone, key, pz_thread_state());
    }
    Py_RETURN_NONE;
}
