/* Passes GPU zones from Python to the recorder. Until a zone's times are known, Python holds its
 * struct pz_gpu_zone as a bytes object, which it calls a launch. */

#include "python/marks/gpu.h"

#include "python/marks/execution_context.h"
#include "python/marks/values.h"

/* The function that gpu_set_collector() was given. It is never released, as other threads may be
 * calling it. */
static PyObject *collector;

bool pz_collect_gpu_zones(void)
{
    PyObject *collect = pz_acquire(&collector);
    if (!collect)
        return true;
    struct pz_overhead overhead = pz_private_overhead_begin();
    PyObject *result = PyObject_CallNoArgs(collect);
    pz_private_overhead_end(overhead);
    Py_XDECREF(result);
    return result != NULL;
}

static PyObject *set_collector(PyObject *Py_UNUSED(module), PyObject *collect)
{
    pz_release(&collector, Py_NewRef(collect));
    Py_RETURN_NONE;
}

/* Converts the first `count` tags into `values`, and appends to the list `owners` whatever keeps
 * their text alive. Returns whether there were that many, and all were converted. */
static bool convert_tags(PyObject *tags, struct pz_value *values, size_t count, PyObject *owners)
{
    Py_ssize_t position = 0;
    for (size_t at = 0; at < count; at++) {
        PyObject *key, *value;
        if (!PyDict_Next(tags, &position, &key, &value))
            return false;
        struct pz_held_value held;
        if (!pz_hold_value(&held, key, value, "tag"))
            return false;
        values[at] = held.value;
        if (held.text_owner) {
            int status = PyList_Append(owners, held.text_owner);
            Py_DECREF(held.text_owner);
            if (status < 0)
                return false;
        }
    }
    return true;
}

/* Returns the launch, or None if the zone is not to be recorded. */
static PyObject *make_launch(uint32_t zone, const struct pz_value *tags, size_t tag_count)
{
    struct pz_gpu_zone *launched = PyMem_Malloc(sizeof *launched);
    PyObject *result;
    if (launched && pz_private_gpu_launch(launched, zone, tags, tag_count)) {
        /* The unused part of the array of tags is left out. */
        const char *start = (const char *)launched;
        const char *used_end = (const char *)(launched->tags + launched->tag_words);
        result = PyBytes_FromStringAndSize(start, used_end - start);
    } else {
        result = Py_NewRef(Py_None);
    }
    PyMem_Free(launched);
    return result;
}

/* Does the same with the tags as a dict. */
static PyObject *launch_with_tags(uint32_t zone, PyObject *tags)
{
    size_t count = (size_t)PyDict_GET_SIZE(tags);
    struct pz_value *values = PyMem_Calloc(count + 1, sizeof *values);
    if (!values)
        return PyErr_NoMemory();
    PyObject *owners = PyList_New(0);
    PyObject *result = NULL;
    if (owners && convert_tags(tags, values, count, owners))
        result = make_launch(zone, values, count);
    else if (!PyErr_Occurred())
        result = Py_NewRef(Py_None);
    PyMem_Free(values);
    Py_XDECREF(owners);
    return result;
}

/* Does pz_checked_name() and then pz_encode(), and returns what the second does. */
static PyObject *encode_name(PyObject *given, const char *what, struct pz_text *text)
{
    PyObject *name = pz_checked_name(given, what);
    if (!name)
        return NULL;
    PyObject *owner = pz_encode(name, text);
    Py_DECREF(name);
    return owner;
}

/* Returns the id of the GPU zone with this name and place, or -1 with an exception. */
static int64_t register_zone(PyObject *name, PyObject *file, uint32_t line)
{
    struct pz_text name_text, file_text;
    PyObject *file_owner = pz_encode(file, &file_text);
    if (!file_owner)
        return -1;
    int64_t zone = -1;
    PyObject *name_owner = encode_name(name, "a zone's name", &name_text);
    if (name_owner) {
        zone = pz_private_zone(name_text, file_text.bytes, line, PZ_ZONE_GPU);
        Py_DECREF(name_owner);
    }
    Py_DECREF(file_owner);
    return zone;
}

static PyObject *launch(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *name, *file, *tags;
    unsigned line;
    if (!PyArg_ParseTuple(args, "OUIO!", &name, &file, &line, &PyDict_Type, &tags))
        return NULL;
    int64_t zone = register_zone(name, file, line);
    if (zone < 0)
        return NULL;
    pz_ensure_context_synced(pz_thread_state());
    return launch_with_tags((uint32_t)zone, tags);
}

static PyObject *queue(PyObject *Py_UNUSED(module), PyObject *name)
{
    struct pz_text text;
    PyObject *owner = encode_name(name, "a queue's name", &text);
    if (!owner)
        return NULL;
    int64_t first_lane = (int64_t)pz_private_gpu_queue(text);
    Py_DECREF(owner);
    return PyLong_FromLongLong(first_lane);
}

/* A converter for PyArg_ParseTuple's "O&", from a launch to a const struct pz_gpu_zone *. */
static int as_zone(PyObject *bytes, void *zone)
{
    *(const char **)zone = PyBytes_AsString(bytes);
    return !PyErr_Occurred();
}

static PyObject *begin(PyObject *Py_UNUSED(module), PyObject *args)
{
    const struct pz_gpu_zone *zone;
    struct pz_interval_record interval = {.duration_ns = -1, .flags = PZ_INTERVAL_ALIGNED};
    if (!PyArg_ParseTuple(args, "O&KIKKK", as_zone, &zone, &interval.queue, &interval.depth,
                          &interval.start_ns, &interval.earliest_ns, &interval.latest_ns))
        return NULL;
    interval.launch = zone->launch;
    return PyLong_FromUnsignedLongLong(pz_private_gpu_begin(zone, interval));
}

static PyObject *end(PyObject *Py_UNUSED(module), PyObject *args)
{
    const struct pz_gpu_zone *zone;
    struct pz_interval_end_record ending;
    if (!PyArg_ParseTuple(args, "O&KKL", as_zone, &zone, &ending.queue, &ending.id,
                          &ending.duration_ns))
        return NULL;
    pz_private_gpu_end(zone, ending);
    Py_RETURN_NONE;
}

static PyObject *add(PyObject *Py_UNUSED(module), PyObject *args)
{
    const struct pz_gpu_zone *zone;
    unsigned long long lane, start_ns;
    long long duration_ns, frame;
    unsigned depth;
    int on_cpu_clock;
    if (!PyArg_ParseTuple(args, "O&KIKLLp", as_zone, &zone, &lane, &depth, &start_ns, &duration_ns,
                          &frame, &on_cpu_clock))
        return NULL;
    pz_private_gpu_add(zone, lane, depth, start_ns, duration_ns, frame, on_cpu_clock);
    Py_RETURN_NONE;
}

static PyObject *lose(PyObject *Py_UNUSED(module), PyObject *args)
{
    const struct pz_gpu_zone *zone;
    int skipped;
    if (!PyArg_ParseTuple(args, "O&p", as_zone, &zone, &skipped))
        return NULL;
    pz_private_gpu_lose(zone, skipped ? PZ_GPU_SKIPPED : PZ_GPU_UNRESOLVED);
    Py_RETURN_NONE;
}

static PyObject *losses(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    uint64_t counts[PZ_GPU_LOSSES];
    pz_private_gpu_losses(counts);
    return Py_BuildValue("KKK", counts[PZ_GPU_UNRESOLVED], counts[PZ_GPU_SKIPPED],
                         counts[PZ_GPU_LATE]);
}

PyMethodDef pz_gpu_functions[] = {
    {"gpu_set_collector", set_collector, METH_O, NULL},
    {"gpu_launch", launch, METH_VARARGS, NULL},
    {"gpu_queue", queue, METH_O, NULL},
    {"gpu_begin", begin, METH_VARARGS, NULL},
    {"gpu_end", end, METH_VARARGS, NULL},
    {"gpu_add", add, METH_VARARGS, NULL},
    {"gpu_lose", lose, METH_VARARGS, NULL},
    {"gpu_losses", losses, METH_NOARGS, NULL},
    {0},
};
