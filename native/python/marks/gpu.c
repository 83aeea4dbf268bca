#include "python/marks/gpu.h"

#include "python/marks/execution_context.h"
#include "python/marks/values.h"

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
    return result;
}

static PyObject *set_collector(PyObject *Py_UNUSED(module), PyObject *collect)
{
    pz_release(&collector, Py_NewRef(collect)); /* for good, as other threads may be calling it */
    Py_RETURN_NONE;
}

static PyObject *launch_with(uint32_t zone, PyObject *tags)
{
    size_t count = (size_t)PyDict_GET_SIZE(tags), ready = 0;
    struct pz_value *values = PyMem_Calloc(count + 1, sizeof *values);
    PyObject *owners = values ? PyList_New(0) : PyErr_NoMemory(), *key, *value, *result = NULL;
    struct pz_held_value held;
    for (Py_ssize_t at = 0; owners && PyDict_Next(tags, &at, &key, &value) && ready < count &&
                            pz_hold_value(&held, key, value, "tag");) {
        values[ready++] = held.value;
        if (held.text_owner && PyList_Append(owners, held.text_owner))
            Py_CLEAR(owners);
        Py_XDECREF(held.text_owner);
    }
    struct pz_gpu_zone *launched = owners && ready == count ? PyMem_Malloc(sizeof *launched) : NULL;
    if (launched && pz_private_gpu_launch(launched, zone, values, count))
        result = PyBytes_FromStringAndSize(
            (char *)launched, (char *)(launched->tags + launched->tag_words) - (char *)launched);
    else if (!PyErr_Occurred())
        result = Py_NewRef(Py_None);
    PyMem_Free(launched);
    PyMem_Free(values);
    Py_XDECREF(owners);
    return result;
}

/* The queue or zone of that name, or -1 with an exception. A zone has a file. */
static int64_t number_of(PyObject *given, const char *what, const char *file, uint32_t line)
{
    struct pz_text text;
    PyObject *name = pz_checked_name(given, what), *owner = name ? pz_encode(name, &text) : NULL;
    int64_t number = -1;
    if (owner)
        number = file ? pz_private_zone(text, file, line, PZ_ZONE_GPU)
                      : (int64_t)pz_private_gpu_queue(text);
    Py_XDECREF(owner);
    Py_XDECREF(name);
    return number;
}

static PyObject *launch(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *name, *file, *tags;
    unsigned line;
    struct pz_text path;
    PyObject *owner = PyArg_ParseTuple(args, "OUIO!", &name, &file, &line, &PyDict_Type, &tags)
                          ? pz_encode(file, &path)
                          : NULL;
    int64_t zone = owner ? number_of(name, "a zone's name", path.bytes, line) : -1;
    Py_XDECREF(owner);
    if (zone < 0)
        return NULL;
    pz_ensure_settled(pz_thread_state());
    return launch_with((uint32_t)zone, tags);
}

static PyObject *queue(PyObject *Py_UNUSED(module), PyObject *name)
{
    int64_t lane = number_of(name, "a queue's name", NULL, 0);
    return lane < 0 ? NULL : PyLong_FromLongLong(lane);
}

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
