/* The Steps type, which passes each step on to a generator or coroutine and records around it. */

#include "python/marks/steps.h"

#include "python/marks/suspensions.h"
#include "python/marks/zone.h"

typedef struct {
    PyObject_HEAD
    pz_zone_object *zone;
    PyObject *body;                /* what each step is passed on to */
    enum pz_suspension suspension; /* how the call stops when the body yields */
    bool begun;
    /* If so, the body is the awaitable for one item. When that returns, the call has only yielded.
     */
    bool is_async_generator;
    struct pz_suspended suspended;           /* the call and those inside it, between steps */
    const pz_py_frame *outer_stepping_frame; /* put back when the step ends */
} steps_object;

static uint64_t key_of(const steps_object *steps)
{
    return (uintptr_t)steps | PZ_KEY_RESUMABLE | PZ_KEY_PAIRED;
}

/* Begins the call, or resumes it. */
static void before_step(steps_object *steps)
{
    PyThreadState *state = pz_thread_state();
    steps->outer_stepping_frame = pz_stepping_frame;
    pz_stepping_frame = pz_frame(state);
    pz_ensure_context_synced(state);
    if (steps->begun)
        pz_private_resume(steps->zone->id, key_of(steps), &steps->suspended);
    else
        pz_zone_begin(steps->zone, key_of(steps), state);
    steps->begun = true;
}

/* Suspends the call or ends it, according to how the step went. */
static void after_step(steps_object *steps, PySendResult result)
{
    PyThreadState *state = pz_thread_state();
    pz_stepping_frame = steps->outer_stepping_frame;
    pz_ensure_context_synced(state);
    if (result == PYGEN_NEXT)
        pz_private_suspend(key_of(steps), steps->suspension, &steps->suspended);
    else if (result == PYGEN_RETURN && steps->is_async_generator)
        pz_private_suspend(key_of(steps), PZ_YIELDS, &steps->suspended);
    else if (result == PYGEN_RETURN ||
             (steps->is_async_generator && PyErr_ExceptionMatches(PyExc_StopAsyncIteration)))
        pz_sync_and_end(steps->zone->id, key_of(steps), state);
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

/* Gives the body's return value in a StopIteration, as a generator's send() does. */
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

/* Whether the arguments of throw() are an exception's type and then an instance of that type. */
static bool is_type_and_instance(PyObject *args)
{
    if (PyTuple_GET_SIZE(args) < 2)
        return false;
    PyObject *type = PyTuple_GET_ITEM(args, 0);
    PyObject *value = PyTuple_GET_ITEM(args, 1);
    return PyExceptionInstance_Check(value) && (PyObject *)Py_TYPE(value) == type;
}

/* Says how a step went, from what the body's method returned. */
static PySendResult outcome_of(PyObject *result)
{
    if (result)
        return PYGEN_NEXT;
    return PyErr_ExceptionMatches(PyExc_StopIteration) ? PYGEN_RETURN : PYGEN_ERROR;
}

static PyObject *throw_method(PyObject *self, PyObject *args)
{
    steps_object *steps = (steps_object *)self;
    PyObject *method = PyObject_GetAttrString(steps->body, "throw");
    if (!method)
        return NULL;
    /* From 3.12 the form with three arguments warns. Whoever used it has been warned already, so
     * pass on the instance alone. */
    bool has_instance = is_type_and_instance(args);
    before_step(steps);
    PyObject *result = has_instance ? PyObject_CallOneArg(method, PyTuple_GET_ITEM(args, 1))
                                    : PyObject_Call(method, args, NULL);
    after_step(steps, outcome_of(result));
    Py_DECREF(method);
    return result;
}

static PyObject *close_method(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    steps_object *steps = (steps_object *)self;
    before_step(steps);
    PyObject *result = PyObject_CallMethod(steps->body, "close", NULL);
    pz_stepping_frame = steps->outer_stepping_frame;
    pz_zone_fail(steps->zone, key_of(steps), result ? PyExc_GeneratorExit : PyErr_Occurred());
    return result;
}

/* Makes an async generator's next awaitable the body, and returns this object to be awaited. */
static PyObject *through(PyObject *self, PyObject *awaitable)
{
    steps_object *steps = (steps_object *)self;
    steps->is_async_generator = true;
    Py_SETREF(steps->body, Py_NewRef(awaitable));
    return Py_NewRef(self);
}

/* Falls back on the body's attributes, since debuggers and asyncio follow cr_await and gi_yieldfrom
 * through this object to the next frame. */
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

/* Whether the body is a generator that types.coroutine has not made awaitable. */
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
    steps->begun = false;
    steps->is_async_generator = false;
    steps->suspended = (struct pz_suspended){0};
    PyObject_GC_Track(steps);
    return (PyObject *)steps;
}
