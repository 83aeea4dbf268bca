/* Begins and ends the garbage collector's zone, and tags it with what the collector reports. Each
 * collection is also offered as an allocation sample, as allocations are what set it off. */

#include "python/marks/gc_zone.h"

#include "allocations/own.h"
#include "python/marks/allocation_stacks.h"
#include "python/marks/zone.h"

enum { OLDEST_GENERATION = 2 };

/* The recorder's ids for the zone and for its tags' keys, registered at the first collection. They
 * need no lock, as Python runs one collection at a time. */
static struct {
    uint32_t zone;
    uint32_t generation_key;
    uint32_t collected_key;
} ids;

static enum pz_sample_kind running_kind; /* of the collection that is under way */

static struct pz_text text_of(const char *string)
{
    return (struct pz_text){string, strlen(string)};
}

/* Tags the innermost open call with info[field], if that is an int. Returns the tag, or else 0. */
static uint64_t tag_collection(PyObject *info, const char *field, uint32_t key)
{
    PyObject *number = PyDict_GetItemString(info, field);
    if (!number || !PyLong_Check(number))
        return 0;
    struct pz_value value = {.key = key, .type = PZ_INT, .bits = PyLong_AsSize_t(number)};
    pz_private_annotate(PZ_TAG, &value);
    return value.bits;
}

/* Calls a function of the module `gc`, and returns its figure for the youngest generation, or 0. */
static long ask_of_youngest(const char *function)
{
    PyObject *module = PyDict_GetItemString(PyImport_GetModuleDict(), "gc");
    PyObject *figures = module ? PyObject_CallMethod(module, function, NULL) : NULL;
    long figure = 0;
    if (figures && PyTuple_Check(figures) && PyTuple_GET_SIZE(figures))
        figure = PyLong_AsLong(PyTuple_GET_ITEM(figures, 0));
    Py_XDECREF(figures);
    PyErr_Clear();
    return figure;
}

/* Python does not say why it collects. The program is taken to have asked if no collection was due,
 * and the running function could be calling gc.collect(). */
static bool is_explicit(void)
{
    if (!pz_private_samples_stacks() || !pz_running_code_names("collect"))
        return false;
    struct pz_overhead overhead = pz_private_overhead_begin();
    long threshold = ask_of_youngest("get_threshold");
    bool is_due = PyGC_IsEnabled() && threshold && ask_of_youngest("get_count") > threshold;
    pz_private_overhead_end(overhead);
    return !is_due;
}

static enum pz_sample_kind kind_of(uint64_t generation)
{
    if (generation < OLDEST_GENERATION)
        return PZ_SAMPLE_OF_YOUNG_COLLECTION;
    return is_explicit() ? PZ_SAMPLE_OF_EXPLICIT_COLLECTION : PZ_SAMPLE_OF_FULL_COLLECTION;
}

static void discount_if_new(PyObject *string)
{
#if PZ_PUBLIC_API_ONLY
    (void)string;
#else
    if (Py_REFCNT(string) == 1 && PyUnicode_Check(string))
        pz_private_discount_block(sizeof(PyASCIIObject) + (size_t)PyUnicode_GET_LENGTH(string) + 1);
#endif
}

/* Python makes the phase and the keys of `info` afresh for each call of its callbacks. */
static void discount_arguments(PyObject *phase, PyObject *info)
{
    discount_if_new(phase);
    PyObject *key;
    for (Py_ssize_t at = 0; PyDict_Next(info, &at, &key, NULL);)
        discount_if_new(key);
}

PyObject *pz_py_on_collection(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    if (count != 2 || !PyUnicode_Check(args[0]) || !PyDict_Check(args[1]))
        return PyErr_Format(PyExc_TypeError, "expected a phase and a dict");
    PyObject *phase = args[0];
    PyObject *info = args[1];
    discount_arguments(phase, info);
    PZ_OWN_ALLOCATIONS;
    if (!ids.collected_key) {
        ids.zone = pz_private_zone(text_of("gc"), "", 0, PZ_ZONE_AUTOMATIC);
        ids.generation_key = pz_private_string(text_of("generation"));
        ids.collected_key = pz_private_string(text_of("collected"));
    }
    uint64_t key = PZ_NO_FRAME_KEY | PZ_KEY_PAIRED;
    if (PyUnicode_CompareWithASCIIString(phase, "start") == 0) {
        pz_sync_and_begin(ids.zone, key, pz_thread_state());
        running_kind = kind_of(tag_collection(info, "generation", ids.generation_key));
    } else {
        if (pz_private_is_innermost(key))
            tag_collection(info, "collected", ids.collected_key);
        pz_sync_and_end(ids.zone, key, pz_thread_state());
        int64_t duration_ns = pz_private_samples_stacks() ? pz_private_last_duration(key) : 0;
        if (duration_ns > 0)
            pz_private_sample_collection(running_kind, (uint64_t)duration_ns);
    }
    Py_RETURN_NONE;
}
