/* The extension perfzone._meters, which gives Python the event names, plans and counters.
 * src/perfzone/_meters.pyi has the signatures, and says what each function does. */

#include "python/meters/meter.h"

#include <pthread.h>

#include "counters/registers.h"
#include "counters/request.h"
#include "events/catalogue.h"
#include "events/sources.h"
#include "events/zen.h"
#include "python/meters/plans.h"
#include "python/refusal.h"
#include "support/machine.h"

static PyObject *describe_and_free(struct pz_plan *plan)
{
    PyObject *result = pz_plan_object(plan);
    free(plan);
    return result;
}

static PyObject *resolve(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *list;
    if (!PyArg_ParseTuple(args, "y", &list))
        return NULL;
    struct pz_plan *plan = pz_new_plan(list);
    if (!plan)
        return NULL;
    return describe_and_free(plan);
}

static PyObject *try_opening(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *list;
    if (!PyArg_ParseTuple(args, "y", &list))
        return NULL;
    struct pz_plan *plan = pz_new_plan(list);
    if (!plan)
        return NULL;
    pz_plan_find_ways(plan);
    return describe_and_free(plan);
}

static PyObject *plan_recording(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *list;
    int whole_process;
    unsigned group_size;
    if (!PyArg_ParseTuple(args, "ypI", &list, &whole_process, &group_size))
        return NULL;
    struct pz_plan *named = pz_new_plan(list);
    if (!named)
        return NULL;
    struct pz_plan *plan = calloc(1, sizeof *plan);
    if (!plan) {
        free(named);
        return PyErr_NoMemory();
    }
    /* The recorder will refuse more events than this, so they need no plan. */
    if (whole_process)
        named->events.count = pz_min(named->events.count, PZ_MAX_EVENTS_OF_PROCESS);
    pz_plan_for_recording(plan, &named->events, whole_process, group_size);
    free(named);
    return describe_and_free(plan);
}

static PyObject *choose_target(PyObject *Py_UNUSED(module), PyObject *args)
{
    long long pid, cpu;
    int scope;
    if (!PyArg_ParseTuple(args, "LLi", &pid, &cpu, &scope))
        return NULL;
    struct pz_target target;
    struct pz_error error;
    if (!pz_request_target(&target, pid, cpu, (pz_counter_scope)scope, &error))
        return pz_raise_refusal(&error);
    return Py_BuildValue("iiN", target.pid, target.cpu, PyBool_FromLong(target.threads));
}

static void append_listed_event(const struct pz_listed_event *event, void *list)
{
    pz_append_item(list, Py_BuildValue("NsN", PyUnicode_DecodeFSDefault(event->name), event->kind,
                                       PyUnicode_DecodeFSDefault(event->description)));
}

static PyObject *listed_events(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    PyObject *events = PyList_New(0);
    pz_list_events(append_listed_event, &events);
    return events;
}

static void append_zen_event(const char *name, const char *terms, void *list)
{
    pz_append_item(list, Py_BuildValue("ss", name, terms));
}

static PyObject *zen_events(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    PyObject *events = PyList_New(0);
    pz_list_zen_events(append_zen_event, &events);
    return events;
}

static PyObject *why_unknown(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *name;
    if (!PyArg_ParseTuple(args, "y", &name))
        return NULL;
    char advice[PZ_PROBLEM_BYTES];
    if (!pz_advise_on_unknown(advice, name))
        Py_RETURN_NONE;
    return PyUnicode_FromString(advice);
}

static PyObject *core_pmus(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    struct pz_pmus pmus;
    pz_core_pmus(&pmus);
    PyObject *names = PyList_New(0);
    for (size_t at = 0; names && at < pmus.count; at++)
        pz_append_item(&names, PyUnicode_DecodeFSDefault(pmus.items[at].name));
    return names;
}

static PyObject *processor(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    struct pz_machine machine = pz_find_machine();
    return PyUnicode_DecodeFSDefault(machine.processor);
}

static PyObject *spin(PyObject *Py_UNUSED(module), PyObject *argument)
{
    uint64_t rounds = PyLong_AsUnsignedLongLong(argument);
    if (PyErr_Occurred())
        return NULL;
    if (rounds)
        pz_spin(rounds);
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"resolve", resolve, METH_VARARGS, NULL},
    {"try_opening", try_opening, METH_VARARGS, NULL},
    {"plan_recording", plan_recording, METH_VARARGS, NULL},
    {"choose_target", choose_target, METH_VARARGS, NULL},
    {"listed_events", listed_events, METH_NOARGS, NULL},
    {"zen_events", zen_events, METH_NOARGS, NULL},
    {"why_unknown", why_unknown, METH_VARARGS, NULL},
    {"core_pmus", core_pmus, METH_NOARGS, NULL},
    {"processor", processor, METH_NOARGS, NULL},
    {"spin", spin, METH_O, NULL},
    {0},
};

static int set_up(PyObject *module)
{
    if (PyModule_AddType(module, &pz_meter_type) < 0 ||
        PyModule_AddStringConstant(module, "DEFAULT_EVENTS", PZ_DEFAULT_COUNTERS) < 0)
        return -1;
    return PyModule_AddIntConstant(module, "MAX_EVENTS", PZ_MAX_NAMED_EVENTS);
}

static PyModuleDef_Slot slots[] = {
    {Py_mod_exec, set_up},
#if PY_VERSION_HEX >= 0x030d0000
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "perfzone._meters",
                                 .m_methods = functions, .m_slots = slots};

PyMODINIT_FUNC PyInit__meters(void) { return PyModuleDef_Init(&definition); }
