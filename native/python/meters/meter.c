#include "python/meters/meter.h"

#include "counters/stopwatch.h"
#include "python/meters/plans.h"

#ifndef Py_BEGIN_CRITICAL_SECTION /* before 3.13, there is always a GIL */
#define Py_BEGIN_CRITICAL_SECTION(object) {
#define Py_END_CRITICAL_SECTION() }
#endif

typedef struct {
    PyObject_HEAD
    struct pz_plan *plan;
    struct pz_stopwatch stopwatch;
} meter_object;

static PyObject *make(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    const char *list;
    int pid, cpu, threads, on_exec;
    if (!PyArg_ParseTuple(args, "yiipp", &list, &pid, &cpu, &threads, &on_exec))
        return NULL;
    struct pz_plan *plan = pz_new_plan(list);
    meter_object *self = plan ? (meter_object *)type->tp_alloc(type, 0) : NULL;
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

static void dealloc(PyObject *object)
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

static PyObject *act(PyObject *self, void (*action)(struct pz_stopwatch *))
{
    Py_BEGIN_CRITICAL_SECTION(self);
    action(&((meter_object *)self)->stopwatch);
    Py_END_CRITICAL_SECTION();
    Py_RETURN_NONE;
}

static PyObject *start(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    return act(self, pz_stopwatch_start);
}
static PyObject *stop(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    return act(self, pz_stopwatch_stop);
}
static PyObject *close_it(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    return act(self, stop_and_close);
}

static PyObject *count_object(const struct pz_stopwatch *self, uint32_t slot)
{
    struct pz_stopped_count count = pz_stopwatch_count(self, slot);
    typedef unsigned long long wide;
    return Py_BuildValue("KKKiN", (wide)count.raw, (wide)count.running_ns, (wide)count.lost_ns,
                         count.source, PyUnicode_DecodeFSDefault(count.problem));
}

static PyObject *read_counts(PyObject *object, PyObject *Py_UNUSED(nothing))
{
    struct pz_stopwatch *self = &((meter_object *)object)->stopwatch;
    PyObject *counts, *result;
    Py_BEGIN_CRITICAL_SECTION(object);
    pz_stopwatch_catch_up(self);
    counts = PyList_New(0);
    for (uint32_t slot = 0; self->started && counts && slot < self->plan->events.count; slot++)
        pz_append_item(&counts, count_object(self, slot));
    result = !counts         ? NULL
             : self->started ? Py_BuildValue("LO", (long long)self->elapsed_ns, counts)
                             : Py_NewRef(Py_None);
    Py_XDECREF(counts);
    Py_END_CRITICAL_SECTION();
    return result;
}

static PyObject *describe(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    return pz_plan_object(((meter_object *)self)->plan);
}

static PyMethodDef methods[] = {
    {"start", start, METH_NOARGS, NULL},    {"stop", stop, METH_NOARGS, NULL},
    {"close", close_it, METH_NOARGS, NULL}, {"read", read_counts, METH_NOARGS, NULL},
    {"plan", describe, METH_NOARGS, NULL},  {0},
};

PyTypeObject pz_meter_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "perfzone._meters.Meter",
    .tp_basicsize = sizeof(meter_object),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = make,
    .tp_dealloc = dealloc,
    .tp_methods = methods,
};
