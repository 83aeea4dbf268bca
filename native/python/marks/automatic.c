#include "python/marks/automatic.h"

#include "python/marks/loaded_modules.h"

/* A zone costs about a tenth of SHORT_NS. One with a few very long calls is worth keeping. */
enum { TRIAL_CALLS = 1000, SHORT_NS = 2000, MOST_LONG_CALLS = 10, MOST_TOTAL_NS = 10000000 };

static uint32_t collector_zone, generation_key, collected_key;

static void tag_collection(PyObject *info, const char *field, uint32_t key)
{
    PyObject *number = PyDict_GetItemString(info, field);
    if (number && PyLong_Check(number))
        pz_private_annotate(PZ_TAG, &(struct pz_value){key, PZ_INT, PyLong_AsSize_t(number), NULL});
}

PyObject *pz_py_on_collection(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    if (count != 2 || !PyUnicode_Check(args[0]) || !PyDict_Check(args[1]))
        return PyErr_Format(PyExc_TypeError, "expected a phase and a dict");
    /* Python runs one collection at a time. */
    if (!collected_key) {
        collector_zone = pz_private_zone((struct pz_text){"gc", 2}, "", 0, PZ_ZONE_AUTOMATIC);
        generation_key = pz_private_string((struct pz_text){"generation", 10});
        collected_key = pz_private_string((struct pz_text){"collected", 9});
    }
    uint64_t key = PZ_NO_FRAME_KEY | PZ_KEY_PAIRED;
    if (!PyUnicode_CompareWithASCIIString(args[0], "start")) {
        pz_begin_settled(collector_zone, key, pz_thread_state());
        tag_collection(args[1], "generation", generation_key);
    } else {
        if (pz_private_is_innermost(key))
            tag_collection(args[1], "collected", collected_key);
        pz_end_settled(collector_zone, key, pz_thread_state());
    }
    Py_RETURN_NONE;
}

static PyObject *exec_callback; /* never released, as another thread may be about to call it */

static int audit(const char *event, PyObject *args, void *Py_UNUSED(data))
{
    PyObject *callback = pz_acquire(&exec_callback);
    if (callback && !strcmp(event, "exec") && PyTuple_GET_SIZE(args) == 1 &&
        PyCode_Check(PyTuple_GET_ITEM(args, 0)) &&
        PyInterpreterState_Get() == PyInterpreterState_Main()) {
        Py_XDECREF(PyObject_Call(callback, args, NULL));
        if (PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_Exception))
            PyErr_WriteUnraisable(callback);
    }
    return PyErr_Occurred() ? -1 : 0;
}

PyObject *pz_py_before_exec(PyObject *Py_UNUSED(module), PyObject *callback)
{
    static bool hooked;
    if (!hooked && callback != Py_None && PySys_AddAuditHook(audit, NULL))
        return NULL;
    hooked |= callback != Py_None;
    pz_release(&exec_callback, callback == Py_None ? NULL : Py_NewRef(callback));
    Py_RETURN_NONE;
}

PyObject *pz_py_set_constants(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyCodeObject *code;
    PyObject *constants;
    if (!PyArg_ParseTuple(args, "O!O!", &PyCode_Type, &code, &PyTuple_Type, &constants))
        return NULL;
    if (PyTuple_GET_SIZE(constants) < PyTuple_GET_SIZE(code->co_consts))
        return PyErr_Format(PyExc_ValueError, "constants cannot be taken away");
    /* The old ones are not released: an outer run of the same code could still be using them. */
    code->co_consts = Py_NewRef(constants);
    Py_RETURN_NONE;
}

static void restore_function(const pz_zone_object *zone, const PyThreadState *state)
{
    if (PyObject_SetAttrString(pz_frame_function(pz_frame(state)), "__code__", zone->trial->code))
        pz_forgive();
}

void pz_judge(pz_zone_object *zone, uint64_t key, const PyThreadState *state)
{
    struct pz_trial *trial = zone->trial;
    if (pz_load(&trial->dropped))
        restore_function(zone, state);
    int64_t duration_ns = pz_load(&trial->calls) < TRIAL_CALLS ? pz_private_last_duration(key) : -1;
    if (duration_ns < 0)
        return;
    uint64_t long_calls =
        __atomic_add_fetch(&trial->long_calls, duration_ns > SHORT_NS, __ATOMIC_RELAXED);
    int64_t total_ns = __atomic_add_fetch(&trial->total_ns, duration_ns, __ATOMIC_RELAXED);
    if (__atomic_add_fetch(&trial->calls, 1, __ATOMIC_RELAXED) == TRIAL_CALLS &&
        long_calls <= MOST_LONG_CALLS && total_ns <= MOST_TOTAL_NS)
        pz_store(&trial->dropped, pz_private_omit(zone->id));
}
