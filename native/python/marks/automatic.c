/* Lets Python change a module's code before it runs, and drops the zones of --auto that are too
 * short to be worth their cost. */

#include "python/marks/automatic.h"

#include "python/marks/loaded_modules.h"

/* A zone is dropped if, of its first TRIAL_CALLS calls, at most MAX_LONG_CALLS took longer than
 * SHORT_CALL_NS, which is about ten times what a zone costs. They must also add up to at most
 * MAX_TOTAL_NS, since a zone with a few very long calls is worth keeping. */
enum { TRIAL_CALLS = 1000, SHORT_CALL_NS = 2000, MAX_LONG_CALLS = 10, MAX_TOTAL_NS = 10000000 };

/* The audit hook behind before_exec(). */
static struct {
    bool is_added;      /* Python cannot remove an audit hook, so it is added only once. */
    PyObject *callback; /* It is never released, as another thread may be about to call it. */
} exec_hook;

static bool is_exec_in_main_interpreter(const char *event, PyObject *args)
{
    return strcmp(event, "exec") == 0 && PyTuple_GET_SIZE(args) == 1 &&
           PyCode_Check(PyTuple_GET_ITEM(args, 0)) &&
           PyInterpreterState_Get() == PyInterpreterState_Main();
}

/* An ordinary exception in the callback is only reported. One such as Ctrl-C's is raised. */
static int on_audit_event(const char *event, PyObject *args, void *Py_UNUSED(data))
{
    PyObject *callback = pz_acquire(&exec_hook.callback);
    if (callback && is_exec_in_main_interpreter(event, args)) {
        Py_XDECREF(PyObject_Call(callback, args, NULL));
        if (PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_Exception))
            PyErr_WriteUnraisable(callback);
    }
    return PyErr_Occurred() ? -1 : 0;
}

PyObject *pz_py_before_exec(PyObject *Py_UNUSED(module), PyObject *callback)
{
    if (PyInterpreterState_Get() != PyInterpreterState_Main())
        Py_RETURN_NONE;
    if (callback == Py_None) {
        pz_release(&exec_hook.callback, NULL);
        Py_RETURN_NONE;
    }
    if (!exec_hook.is_added) {
        if (PySys_AddAuditHook(on_audit_event, NULL) < 0)
            return NULL;
        exec_hook.is_added = true;
    }
    pz_release(&exec_hook.callback, Py_NewRef(callback));
    Py_RETURN_NONE;
}

#if PZ_PUBLIC_API_ONLY

static const char RESTORER_KEY[] = "perfzone.restore_function";

PyObject *pz_py_set_restorer(PyObject *Py_UNUSED(module), PyObject *restorer)
{
    return pz_keep_in_interpreter(RESTORER_KEY, restorer) ? Py_NewRef(Py_None) : NULL;
}

/* A frame does not give its function, so Python is left to look for it. */
static void restore_function(const pz_marker *marker, const PyThreadState *state)
{
    const pz_py_frame *frame = pz_frame(state);
    if ((Py_ssize_t)pz_frame_code(frame) != pz_load(&marker->code_id))
        return;
    struct pz_overhead overhead = pz_private_overhead_begin();
    PyObject *restorer = pz_kept_in_interpreter(RESTORER_KEY);
    if (restorer)
        Py_XDECREF(PyObject_CallFunctionObjArgs(restorer, frame, marker, NULL));
    pz_discard_error();
    pz_private_overhead_end(overhead);
}

#else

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

/* Gives the running function the code that it had before it was made a zone. A copy that the
 * program has made of the marked code is left, since it may have changes. */
static void restore_function(const pz_marker *marker, const PyThreadState *state)
{
    PyObject *function = pz_frame_function(pz_frame(state));
    if ((Py_ssize_t)PyFunction_GET_CODE(function) != marker->code_id)
        return;
    if (PyObject_SetAttrString(function, "__code__", marker->original) < 0)
        pz_discard_error();
}

#endif

void pz_update_trial(const pz_marker *marker, uint64_t key, const PyThreadState *state)
{
    const pz_zone_object *zone = marker->zone;
    struct pz_trial *trial = zone->trial;
    if (pz_load(&trial->dropped))
        restore_function(marker, state);
    if (pz_load(&trial->calls) >= TRIAL_CALLS)
        return;
    int64_t duration_ns = pz_private_last_duration(key);
    if (duration_ns < 0)
        return;

    uint64_t new_long_calls = duration_ns > SHORT_CALL_NS ? 1 : 0;
    uint64_t long_calls = __atomic_add_fetch(&trial->long_calls, new_long_calls, __ATOMIC_RELAXED);
    int64_t total_ns = __atomic_add_fetch(&trial->total_ns, duration_ns, __ATOMIC_RELAXED);
    uint64_t calls = __atomic_add_fetch(&trial->calls, 1, __ATOMIC_RELAXED);
    if (calls == TRIAL_CALLS && long_calls <= MAX_LONG_CALLS && total_ns <= MAX_TOTAL_NS)
        pz_store(&trial->dropped, pz_private_omit(zone->id));
}
