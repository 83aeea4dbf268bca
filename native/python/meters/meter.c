/* The Meter type, which wraps a plan and a stopwatch for Python. */

#include "python/meters/meter.h"

#include "counters/stopwatch.h"
#include "python/compatibility.h"
#include "python/meters/plans.h"

typedef struct {
    PyObject_HEAD
    struct pz_plan *plan;
    struct pz_stopwatch stopwatch;
} meter_object;

static PyObject *meter_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    const char *list;
    int pid, cpu, threads, on_exec;
    if (!PyArg_ParseTuple(args, "yiipp", &list, &pid, &cpu, &threads, &on_exec))
        return NULL;
    struct pz_plan *plan = pz_new_plan(list);
    if (!plan)
        return NULL;
    meter_object *self = (meter_object *)type->tp_alloc(type, 0);
    if (!self) {
        free(plan);
        return NULL;
    }
    self->stopwatch.plan = self->plan = plan;
    plan->options.target = (struct pz_target){pid, cpu, threads, on_exec};
    PyThreadState *state = PyEval_SaveThread();
    pz_plan_make(plan);
    PyEval_RestoreThread(state);
    return (PyObject *)self;
}

static void meter_dealloc(PyObject *object)
{
    meter_object *self = (meter_object *)object;
    pz_stopwatch_close(&self->stopwatch);
    free(self->plan);
    Py_TYPE(object)->tp_free(object);
}

static void stop_and_close(struct pz_stopwatch *stopwatch)
{
    pz_stopwatch_stop(stopwatch);
    pz_stopwatch_close(stopwatch);
}

/* Calls `action` on the meter's stopwatch with the meter locked, and returns None. */
static PyObject *call_locked(PyObject *self, void (*action)(struct pz_stopwatch *))
{
    Py_BEGIN_CRITICAL_SECTION(self);
    action(&((meter_object *)self)->stopwatch);
    Py_END_CRITICAL_SECTION();
    Py_RETURN_NONE;
}

static PyObject *meter_start(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    return call_locked(self, pz_stopwatch_start);
}

static PyObject *meter_stop(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    return call_locked(self, pz_stopwatch_stop);
}

static PyObject *meter_close(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    return call_locked(self, stop_and_close);
}

/* Returns the RawCount for one event. */
static PyObject *count_object(const struct pz_stopwatch *stopwatch, uint32_t event)
{
    struct pz_stopped_count count = pz_stopwatch_count(stopwatch, event);
    return Py_BuildValue("LdKKiN", (long long)count.value, count.coverage,
                         (unsigned long long)count.running_ns, (unsigned long long)count.lost_ns,
                         count.source, PyUnicode_DecodeFSDefault(count.problem));
}

/* Returns the elapsed time, which is None before the first start, and the list of counts. */
static PyObject *reading_object(const struct pz_stopwatch *stopwatch)
{
    PyObject *counts = PyList_New(0);
    for (uint32_t event = 0; counts && event < stopwatch->plan->events.count; event++)
        pz_append_item(&counts, count_object(stopwatch, event));
    if (!counts)
        return NULL;
    if (!stopwatch->started)
        return Py_BuildValue("ON", Py_None, counts);
    return Py_BuildValue("LN", (long long)stopwatch->elapsed_ns, counts);
}

static PyObject *meter_read(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    struct pz_stopwatch *stopwatch = &((meter_object *)self)->stopwatch;
    PyObject *result;
    Py_BEGIN_CRITICAL_SECTION(self);
    pz_stopwatch_catch_up(stopwatch);
    result = reading_object(stopwatch);
    Py_END_CRITICAL_SECTION();
    return result;
}

static PyObject *meter_plan(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    return pz_plan_object(((meter_object *)self)->plan);
}

static PyMethodDef methods[] = {
    {"start", meter_start, METH_NOARGS, NULL}, {"stop", meter_stop, METH_NOARGS, NULL},
    {"close", meter_close, METH_NOARGS, NULL}, {"read", meter_read, METH_NOARGS, NULL},
    {"plan", meter_plan, METH_NOARGS, NULL},   {0},
};

PyTypeObject pz_meter_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "perfzone._meters.Meter",
    .tp_basicsize = sizeof(meter_object),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = meter_new,
    .tp_dealloc = meter_dealloc,
    .tp_methods = methods,
};
