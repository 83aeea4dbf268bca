/* The Delegate type, and putting one on a frame's stack and taking it off again. */

#include "python/marks/delegate.h"

#include "allocations/own.h"
#include "python/marks/loaded_modules.h"

#if !PZ_PUBLIC_API_ONLY

typedef struct {
    PyObject_HEAD
    PyObject *iterator;
    pz_py_frame *frame; /* the one that waits, or NULL once it no longer does */
    enum pz_suspension how;
} delegate_object;

void pz_before_yield(const pz_py_frame *frame, enum pz_yield_kind kind, pz_stack_slot *awaited)
{
    enum pz_suspension how = pz_suspension_of(pz_frame_code(frame), kind);
    bool had_calls = pz_step_suspend(frame, how);
    if (!had_calls || kind == PZ_AFTER_YIELD || pz_awaited_is_sequence(awaited))
        return;
    if (Py_IS_TYPE(pz_slot_get(awaited), &pz_delegate_type))
        return;
    PZ_OWN_ALLOCATIONS;
    delegate_object *delegate = PyObject_GC_New(delegate_object, &pz_delegate_type);
    if (!delegate) {
        pz_discard_error();
        return;
    }
    delegate->iterator = Py_NewRef(pz_slot_get(awaited));
    delegate->frame = (pz_py_frame *)frame;
    delegate->how = how;
    PyObject_GC_Track(delegate);
    pz_slot_set(awaited, (PyObject *)delegate);
}

void pz_after_yield(const pz_py_frame *frame, const pz_marker *marker, enum pz_yield_kind kind,
                    pz_stack_slot *awaited)
{
    if (kind != PZ_AFTER_YIELD && Py_IS_TYPE(pz_slot_get(awaited), &pz_delegate_type)) {
        delegate_object *delegate = (delegate_object *)pz_slot_get(awaited);
        delegate->frame = NULL;
        pz_slot_set(awaited, Py_NewRef(delegate->iterator));
    }
    pz_step_resume(frame, marker);
}

/* ---- throw() and close() ---- */

/* CPython passes the two down a chain of generators without counting towards the recursion limit.
 * A delegate adds its own method's call and the iterator's, which must not count either. */
enum { ADDED_CALLS = 2 };

/* Calls one of the iterator's two methods, with the waiting frame's call on the thread. */
static PyObject *call_inside_frame(delegate_object *delegate, PyObject *method, PyObject *args,
                                   bool is_throw)
{
    pz_py_frame *frame = delegate->frame;
    /* The program can also reach this object through cr_await, and call it directly. */
    if (!frame || !pz_generator_is_running(frame))
        return PyObject_Call(method, args, NULL);

    /* As CPython does for a generator, show the frame in the stack traces of what it awaits. */
    pz_py_frame **current = pz_frame_link(pz_thread_state());
    pz_py_frame *caller = *current;
    if (caller != frame) {
        frame->previous = caller;
        *current = frame;
    }
    const pz_marker *marker = pz_find_marker(pz_frame_code(frame));
    pz_step_resume(frame, marker);
    pz_add_recursion_room(pz_thread_state(), ADDED_CALLS);
    PyObject *result = PyObject_Call(method, args, NULL);
    pz_add_recursion_room(pz_thread_state(), -ADDED_CALLS);
    /* Unless the iterator has yielded again, the frame itself goes on next. */
    if (result && is_throw)
        pz_step_suspend(frame, delegate->how);
    else
        delegate->frame = NULL;
    if (caller != frame)
        pz_unlink_frame(pz_thread_state(), frame);
    return result;
}

/* Whether the arguments of throw() are an exception's type and then an instance of that type. */
static bool is_type_and_instance(PyObject *args)
{
    if (PyTuple_GET_SIZE(args) < 2)
        return false;
    PyObject *type = PyTuple_GET_ITEM(args, 0);
    PyObject *value = PyTuple_GET_ITEM(args, 1);
    return PyExceptionInstance_Check(value) && (PyObject *)Py_TYPE(value) == type;
}

/* The `self` of these two is a pair: the delegate, and the iterator's own method. */

static PyObject *throw_method(PyObject *pair, PyObject *args)
{
    delegate_object *delegate = (delegate_object *)PyTuple_GET_ITEM(pair, 0);
    /* From 3.12 a generator warns of the form with three arguments. Whoever used it has been warned
     * already, so pass on the instance alone. */
    bool is_generator = PyGen_Check(delegate->iterator) || PyCoro_CheckExact(delegate->iterator);
    if (is_generator && is_type_and_instance(args)) {
        if (PyTuple_GET_SIZE(args) > 2 && PyTraceBack_Check(PyTuple_GET_ITEM(args, 2)))
            PyException_SetTraceback(PyTuple_GET_ITEM(args, 1), PyTuple_GET_ITEM(args, 2));
        args = PyTuple_GetSlice(args, 1, 2);
    } else {
        Py_INCREF(args);
    }
    PyObject *result =
        args ? call_inside_frame(delegate, PyTuple_GET_ITEM(pair, 1), args, true) : NULL;
    Py_XDECREF(args);
    return result;
}

static PyObject *close_method(PyObject *pair, PyObject *args)
{
    delegate_object *delegate = (delegate_object *)PyTuple_GET_ITEM(pair, 0);
    return call_inside_frame(delegate, PyTuple_GET_ITEM(pair, 1), args, false);
}

static PyMethodDef intercepted[] = {
    {"throw", throw_method, METH_VARARGS, NULL},
    {"close", close_method, METH_VARARGS, NULL},
};

/* Every attribute is the iterator's, even __class__. Debuggers and asyncio follow cr_await and
 * gi_yieldfrom through this object to the next frame. */
static PyObject *get_attribute(PyObject *self, PyObject *name)
{
    PyObject *found = PyObject_GetAttr(((delegate_object *)self)->iterator, name);
    for (size_t at = 0; found && at < pz_length(intercepted); at++) {
        if (PyUnicode_CompareWithASCIIString(name, intercepted[at].ml_name) != 0)
            continue;
        PyObject *pair = PyTuple_Pack(2, self, found);
        Py_SETREF(found, pair ? PyCFunction_New(&intercepted[at], pair) : NULL);
        Py_XDECREF(pair);
    }
    return found;
}

/* ---- The rest is passed on as it is ---- */

/* The frame sends to the delegate itself only if it has gone on unseen, as inside a tracer. */
static PySendResult send(PyObject *self, PyObject *value, PyObject **result)
{
    return PyIter_Send(((delegate_object *)self)->iterator, value, result);
}

static PyObject *next(PyObject *self)
{
    PyObject *iterator = ((delegate_object *)self)->iterator;
    if (PyIter_Check(iterator))
        return Py_TYPE(iterator)->tp_iternext(iterator);
    return PyObject_CallMethod(iterator, "send", "O", Py_None);
}

static PyObject *repr(PyObject *self) { return PyObject_Repr(((delegate_object *)self)->iterator); }

static Py_hash_t hash(PyObject *self) { return PyObject_Hash(((delegate_object *)self)->iterator); }

static PyObject *compare(PyObject *self, PyObject *other, int operation)
{
    return PyObject_RichCompare(((delegate_object *)self)->iterator, other, operation);
}

static int traverse(PyObject *self, visitproc visit, void *arg)
{
    Py_VISIT(((delegate_object *)self)->iterator);
    return 0;
}

static void dealloc(PyObject *self)
{
    PyObject_GC_UnTrack(self);
    Py_DECREF(((delegate_object *)self)->iterator);
    PyObject_GC_Del(self);
}

PyTypeObject pz_delegate_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "perfzone._marks.Delegate",
    .tp_basicsize = sizeof(delegate_object),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_as_async = &(PyAsyncMethods){.am_send = send},
    .tp_iter = PyObject_SelfIter,
    .tp_iternext = next,
    .tp_getattro = get_attribute,
    .tp_repr = repr,
    .tp_hash = hash,
    .tp_richcompare = compare,
    .tp_traverse = traverse,
    .tp_dealloc = dealloc,
};

#endif
