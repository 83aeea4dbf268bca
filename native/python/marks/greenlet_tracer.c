/* Puts a tracer in front of the thread's own, and takes it away again. */

#include "python/marks/greenlet_tracer.h"

#include "python/compatibility.h"
#include "python/marks/loaded_modules.h"
#include "record/private.h"

enum name { GREENLET, GETCURRENT, GETTRACE, SETTRACE };

static const char *const spellings[] = {
    [GREENLET] = "greenlet",
    [GETCURRENT] = "getcurrent",
    [GETTRACE] = "gettrace",
    [SETTRACE] = "settrace",
};

/* The listener is read and written whole. The rest is set as the module loads. */
static struct {
    PyObject *names[pz_length(spellings)];
    const uint64_t *generation; /* the recorder's, which is odd during a recording */
    pz_switch_listener *listener;
} shared;

bool pz_greenlet_tracer_ready(void)
{
    shared.generation = pz_private_idling().generation;
    return pz_intern_all(shared.names, spellings, pz_length(spellings));
}

/* Calls a function of the greenlet module. `argument` may be NULL, and so may the result. */
static PyObject *call_greenlet(enum name function, PyObject *argument)
{
    PyObject *modules = PySys_GetObject("modules"); /* It is gone late in shutdown. */
    if (!modules || !PyDict_Check(modules))
        return NULL;
    PyObject *args[] = {PyDict_GetItem(modules, shared.names[GREENLET]), argument};
    if (!args[0])
        return NULL;
    PyObject *result =
        PyObject_VectorcallMethod(shared.names[function], args, argument ? 2 : 1, NULL);
    pz_discard_error();
    return result;
}

PyObject *pz_running_greenlet(void) { return call_greenlet(GETCURRENT, NULL); }

/* Its `self` is the tracer that it has replaced, or None. Its arguments are the name of the event
 * and a pair of greenlets. */
static PyObject *on_event(PyObject *previous, PyObject *const *args, Py_ssize_t count)
{
    Py_INCREF(previous);
    if (!(pz_load(shared.generation) & 1))
        pz_remove_greenlet_tracer();
    else if (count == 2 && PyTuple_Check(args[1]) && PyTuple_GET_SIZE(args[1]) == 2)
        pz_load (&shared.listener)(PyTuple_GET_ITEM(args[1], 0), PyTuple_GET_ITEM(args[1], 1));
    PyObject *result = previous == Py_None
                           ? Py_NewRef(Py_None)
                           : PyObject_Vectorcall(previous, args, (size_t)count, NULL);
    Py_DECREF(previous);
    return result;
}

static PyMethodDef definition = {"perfzone_tracer", PZ_AS_METHOD(on_event), METH_FASTCALL, NULL};

static bool is_ours(PyObject *tracer)
{
    return PyCFunction_Check(tracer) && PyCFunction_GetFunction(tracer) == definition.ml_meth;
}

enum pz_tracer pz_greenlet_tracer(void)
{
    PyObject *tracer = call_greenlet(GETTRACE, NULL);
    if (!tracer)
        return PZ_NO_GREENLETS;
    enum pz_tracer found = PZ_OTHER_TRACER;
    if (tracer == Py_None)
        found = PZ_NO_TRACER;
    else if (is_ours(tracer))
        found = PZ_OUR_TRACER;
    Py_DECREF(tracer);
    return found;
}

void pz_add_greenlet_tracer(pz_switch_listener *listener)
{
    pz_store(&shared.listener, listener);
    PyObject *previous = call_greenlet(GETTRACE, NULL);
    PyObject *ours = previous ? PyCFunction_New(&definition, previous) : NULL;
    if (ours)
        Py_XDECREF(call_greenlet(SETTRACE, ours));
    Py_XDECREF(ours);
    Py_XDECREF(previous);
    pz_discard_error();
}

void pz_remove_greenlet_tracer(void)
{
    PyObject *tracer = call_greenlet(GETTRACE, NULL);
    if (tracer && is_ours(tracer))
        Py_XDECREF(call_greenlet(SETTRACE, PyCFunction_GetSelf(tracer)));
    Py_XDECREF(tracer);
}
