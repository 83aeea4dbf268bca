/* perfzone._meters: event names, plans and counters. src/perfzone/_meters.pyi has the signatures.
 */

#include "python/meters/meter.h"

#include <pthread.h>

#include "counters/registers.h"
#include "events/sources.h"
#include "python/meters/plans.h"

static PyObject *describe(struct pz_plan *plan)
{
    PyObject *result = plan ? pz_plan_object(plan) : NULL;
    free(plan);
    return result;
}

static PyObject *resolve(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *list;
    return PyArg_ParseTuple(args, "y", &list) ? describe(pz_new_plan(list)) : NULL;
}

static PyObject *probe(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *list;
    struct pz_plan *plan = PyArg_ParseTuple(args, "y", &list) ? pz_new_plan(list) : NULL;
    if (plan)
        pz_plan_probe(plan);
    return describe(plan);
}

static PyObject *plan_recording(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *list;
    int whole_process;
    unsigned group_size;
    struct pz_plan *named = PyArg_ParseTuple(args, "ypI", &list, &whole_process, &group_size)
                                ? pz_new_plan(list)
                                : NULL;
    if (!named)
        return NULL;
    struct pz_plan *plan = calloc(1, sizeof *plan);
    if (whole_process) /* the recorder refuses more */
        named->events.count = pz_min(named->events.count, PZ_MAX_EVENTS_OF_PROCESS);
    if (plan)
        pz_plan_for_recording(plan, &named->events, whole_process, group_size);
    free(named);
    return plan ? describe(plan) : PyErr_NoMemory();
}

static PyObject *generic_names(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    PyObject *names = PyList_New(0);
    struct pz_event event = {0};
    for (size_t number = 0; names && pz_generic_at(&event, number); number++) {
        if (*event.name)
            pz_append_item(&names, PyUnicode_FromString(event.name));
        event.encoding_count = 0;
    }
    return names;
}

static PyObject *sets(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    PyObject *lists = PyDict_New();
    for (const char *const *set = pz_event_sets; lists && *set; set += 2) {
        PyObject *list = PyUnicode_FromString(set[1]);
        if (!list || PyDict_SetItemString(lists, *set, list))
            Py_CLEAR(lists);
        Py_XDECREF(list);
    }
    return lists;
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
    {"probe", probe, METH_VARARGS, NULL},
    {"plan_recording", plan_recording, METH_VARARGS, NULL},
    {"generic_names", generic_names, METH_NOARGS, NULL},
    {"sets", sets, METH_NOARGS, NULL},
    {"core_pmus", core_pmus, METH_NOARGS, NULL},
    {"spin", spin, METH_O, NULL},
    {0},
};

static int set_up(PyObject *module)
{
    return PyModule_AddType(module, &pz_meter_type) ||
                   PyModule_AddIntConstant(module, "MAX_EVENTS", PZ_MAX_NAMED_EVENTS)
               ? -1
               : 0;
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
