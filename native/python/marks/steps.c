#include "python/marks/steps.h"

#include "python/marks/zone.h"

typedef struct {
    PyObject_HEAD
    pz_zone_object *zone;
    PyObject *body;
    enum pz_suspension suspension;
    bool begun;
    bool in_parts; /* when the body returns, the call has only yielded */
    struct pz_suspended suspended;
    const pz_py_frame *outer_frame;
} steps_object;

static _Thread_local const pz_py_frame *stepping_frame;

const pz_py_frame *pz_stepping_frame(void) { return stepping_frame; }

static uint64_t key_of(const steps_object *steps)
{
    return (uintptr_t)steps | PZ_KEY_RESUMABLE | PZ_KEY_PAIRED;
}

static void before_step(steps_object *steps)
{
    PyThreadState *state = pz_thread_state();
    steps->outer_frame = stepping_frame;
    stepping_frame = pz_frame(state);
    pz_ensure_settled(state);
    if (steps->begun)
        pz_private_resume(steps->zone->id, key_of(steps), &steps->suspended);
    else
        pz_zone_begin(steps->zone, key_of(steps), state);
    steps->begun = true;
}

static void after_step(steps_object *steps, PySendResult result)
{
    PyThreadState *state = pz_thread_state();
    stepping_frame = steps->outer_frame;
    pz_ensure_settled(state);
    if (result == PYGEN_NEXT)
        pz_private_suspend(key_of(steps), steps->suspension, &steps->suspended);
    else if (result == PYGEN_RETURN && steps->in_parts)
        pz_private_suspend(key_of(steps), PZ_YIELDS, &steps->suspended);
    else if (result == PYGEN_RETURN ||
             (steps->in_parts && PyErr_ExceptionMatches(PyExc_StopAsyncIteration)))
        pz_end_settled(steps->zone->id, key_of(steps), state);
    else
        pz_zone_fail(steps->zone, key_of(steps), PyErr_Occurred());
}

static PySendResult send_step(PyObject *self, PyObject *value, PyObject **result)
{
    steps_object *steps = (steps_object *)self;
    before_step(steps);
    PySendResult outcome = PyIter_Send(steps->body, value, result);
    after_step(steps, outcome);
    return outcome;
}

static PyObject *send_method(PyObject *self, PyObject *value)
{
    PyObject *result;
    if (send_step(self, value, &result) != PYGEN_RETURN)
        return result;
    PyObject *stop = PyObject_CallOneArg(PyExc_StopIteration, result);
    if (stop)
        PyErr_SetObject(PyExc_StopIteration, stop);
    Py_XDECREF(stop);
    Py_DECREF(result);
    return NULL;
}

static PyObject *next(PyObject *self) { return send_method(self, Py_None); }

static PyObject *throw_method(PyObject *self, PyObject *args)
{
    steps_object *steps = (steps_object *)self;
    PyObject *method = PyObject_GetAttrString(steps->body, "throw");
    if (!method)
        return NULL;
    /* From 3.12 the form with three arguments warns, and whoever used it has been told. */
    bool has_instance = PyTuple_GET_SIZE(args) > 1 &&
                        PyExceptionInstance_Check(PyTuple_GET_ITEM(args, 1)) &&
                        (PyObject *)Py_TYPE(PyTuple_GET_ITEM(args, 1)) == PyTuple_GET_ITEM(args, 0);
    before_step(steps);
    PyObject *result = has_instance ? PyObject_CallOneArg(method, PyTuple_GET_ITEM(args, 1))
                                    : PyObject_Call(method, args, NULL);
    after_step(steps, result                                        ? PYGEN_NEXT
                      : PyErr_ExceptionMatches(PyExc_StopIteration) ? PYGEN_RETURN
                                                                    : PYGEN_ERROR);
    Py_DECREF(method);
    return result;
}

static PyObject *close_method(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    steps_object *steps = (steps_object *)self;
    before_step(steps);
    PyObject *result = PyObject_CallMethod(steps->body, "close", NULL);
    stepping_frame = steps->outer_frame;
    pz_zone_fail(steps->zone, key_of(steps), result ? PyExc_GeneratorExit : PyErr_Occurred());
    return result;
}

static PyObject *through(PyObject *self, PyObject *awaitable)
{
    steps_object *steps = (steps_object *)self;
    steps->in_parts = true;
    Py_SETREF(steps->body, Py_NewRef(awaitable));
    return Py_NewRef(self);
}

/* Debuggers and asyncio follow cr_await and gi_yieldfrom to the next frame, through us. */
static PyObject *get_attribute(PyObject *self, PyObject *name)
{
    PyObject *found = PyObject_GenericGetAttr(self, name);
    if (found || !PyErr_ExceptionMatches(PyExc_AttributeError))
        return found;
    PyErr_Clear();
    return PyObject_GetAttr(((steps_object *)self)->body, name);
}

static int traverse(PyObject *self, visitproc visit, void *arg)
{
    Py_VISIT(((steps_object *)self)->body);
    return 0;
}

static void dealloc(PyObject *self)
{
    steps_object *steps = (steps_object *)self;
    PyObject_GC_UnTrack(self);
    pz_private_abandon(&steps->suspended);
    Py_DECREF(steps->body);
    Py_DECREF(steps->zone);
    PyObject_GC_Del(self);
}

static PyMethodDef methods[] = {
    {"send", send_method, METH_O, NULL},
    {"throw", throw_method, METH_VARARGS, NULL},
    {"close", close_method, METH_NOARGS, NULL},
    {"through", through, METH_O, NULL},
    {0},
};

PyTypeObject pz_steps_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "perfzone._marks.Steps",
    .tp_basicsize = sizeof(steps_object),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_as_async = &(PyAsyncMethods){.am_await = PyObject_SelfIter, .am_send = send_step},
    .tp_iter = PyObject_SelfIter,
    .tp_iternext = next,
    .tp_getattro = get_attribute,
    .tp_traverse = traverse,
    .tp_dealloc = dealloc,
    .tp_methods = methods,
};

static bool is_plain_generator(PyObject *body)
{
    if (!PyGen_Check(body))
        return false;
#if PY_VERSION_HEX >= 0x030c0000
    PyCodeObject *code = PyGen_GetCode((PyGenObject *)body);
#else
    PyCodeObject *code = (PyCodeObject *)Py_NewRef(((PyGenObject *)body)->gi_code);
#endif
    bool plain = !(code->co_flags & CO_ITERABLE_COROUTINE);
    Py_DECREF(code);
    return plain;
}

PyObject *pz_steps_new(PyObject *zone, PyObject *body)
{
    steps_object *steps = PyObject_GC_New(steps_object, &pz_steps_type);
    if (!steps)
        return NULL;
    steps->zone = (pz_zone_object *)Py_NewRef(zone);
    steps->body = Py_NewRef(body);
    steps->suspension = is_plain_generator(body) ? PZ_YIELDS : PZ_AWAITS;
    steps->begun = steps->in_parts = false;
    steps->suspended = (struct pz_suspended){0};
    PyObject_GC_Track(steps);
    return (PyObject *)steps;
}
