#include "python/meters/meter.h"

#include "counters/meter.h"
#include "python/meters/plans.h"
#include "support/system.h"

#ifndef Py_BEGIN_CRITICAL_SECTION /* before 3.13, there is always a GIL */
#define Py_BEGIN_CRITICAL_SECTION(object) {
#define Py_END_CRITICAL_SECTION() }
#endif

typedef struct {
    PyObject_HEAD
    struct pz_plan *plan;
    struct pz_meter meter;
    struct pz_meter ended; /* its sources and errors, as of the last reading */
    struct pz_counts_so_far counts;
    bool open, running, started;
    pid_t tid; /* that opened it */
    uint64_t forks;
    int64_t start_ns, elapsed_ns;
} meter_object;

static uint64_t forks;

void pz_meters_note_fork(void) { forks++; }

static void close_meter(meter_object *self)
{
    if (self->open)
        pz_meter_close(&self->meter, self->forks != forks);
    self->open = self->running = false;
}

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
    self->plan = plan;
    plan->options.target = (struct pz_target){pid, cpu, threads, on_exec};
    PyThreadState *state = PyEval_SaveThread();
    pz_plan_make(plan);
    PyEval_RestoreThread(state);
    return (PyObject *)self;
}

static void dealloc(PyObject *object)
{
    meter_object *self = (meter_object *)object;
    close_meter(self);
    free(self->plan);
    Py_TYPE(object)->tp_free(object);
}

static void start_counting(meter_object *self)
{
    const struct pz_target *target = &self->plan->options.target;
    if (self->forks != forks || self->tid != gettid() || target->threads || self->meter.error)
        close_meter(self);
    if (self->open)
        pz_meter_enable(&self->meter, true);
    else
        pz_meter_open(&self->meter, self->plan, target, PZ_EVERY_TURN);
    self->open = self->running = self->started = true;
    self->tid = gettid();
    self->forks = forks;
    self->counts = (struct pz_counts_so_far){0};
    pz_meter_add(&self->meter, true, &(struct pz_counts_so_far){0});
    self->start_ns = pz_system_monotonic_ns();
}

static void catch_up(meter_object *self)
{
    if (self->running && self->forks != forks) {
        close_meter(self);
        self->started = false;
    }
    if (self->running) {
        self->elapsed_ns = pz_system_monotonic_ns() - self->start_ns;
        pz_meter_add(&self->meter, false, &self->counts);
        self->ended = self->meter;
    }
}

static void stop_counting(meter_object *self)
{
    catch_up(self);
    if (self->running && self->plan->options.target.threads)
        close_meter(self);
    else if (self->running)
        pz_meter_enable(&self->meter, false);
    self->running = false;
}

static void stop_and_close(meter_object *self)
{
    stop_counting(self);
    close_meter(self);
}

static PyObject *act(PyObject *self, void (*action)(meter_object *))
{
    Py_BEGIN_CRITICAL_SECTION(self);
    action((meter_object *)self);
    Py_END_CRITICAL_SECTION();
    Py_RETURN_NONE;
}

static PyObject *start(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    return act(self, start_counting);
}
static PyObject *stop(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    return act(self, stop_counting);
}
static PyObject *close_it(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    return act(self, stop_and_close);
}

static PyObject *count_object(const meter_object *self, uint32_t slot)
{
    const struct pz_event *event = &self->plan->events.items[slot];
    char problem[PZ_PROBLEM_BYTES];
    strcpy(problem, event->problem);
    if (!*problem && (!self->ended.sources[slot] || self->counts.gaps >> slot & 1))
        pz_meter_explain(&self->ended, event, slot, problem);
    uint32_t time_slot = pz_time_slot_of(self->plan, slot);
    const uint64_t *times =
        time_slot == PZ_NO_SLOT ? (uint64_t[2]){0} : self->counts.values + time_slot;
    typedef unsigned long long wide;
    return Py_BuildValue("KKKiN", (wide)self->counts.values[slot], (wide)times[0], (wide)times[1],
                         self->ended.sources[slot], PyUnicode_DecodeFSDefault(problem));
}

static PyObject *read_counts(PyObject *object, PyObject *Py_UNUSED(nothing))
{
    meter_object *self = (meter_object *)object;
    PyObject *counts, *result;
    Py_BEGIN_CRITICAL_SECTION(object);
    catch_up(self);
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
