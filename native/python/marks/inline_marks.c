/* The objects that the inserted instructions act on. The GIL guards all of this. */

#include "python/marks/inline_marks.h"

#include "allocations/own.h"
#include "python/marks/delegate.h"
#include "python/marks/function.h"

#if PY_VERSION_HEX < 0x030e0000 && !defined(Py_GIL_DISABLED)

/* From 3.12 generators and coroutines are left to sys.monitoring. */
#define HAS_STEP_MARKS (PY_VERSION_HEX < 0x030c0000)

#include <opcode.h>

PZ_INLINE bool is_raising(const PyThreadState *state)
{
#if PY_VERSION_HEX < 0x030c0000
    return state->curexc_type;
#else
    return state->current_exception;
#endif
}

PZ_INLINE PyObject *bottom_of_stack(const pz_py_frame *frame)
{
    return frame->localsplus[pz_frame_code(frame)->co_nlocalsplus];
}

/* ---- Calls ---- */

/* Iterating over a marker begins a call, and gives one of these. It lies at the bottom of the
 * frame's stack, and the call ends as it is freed: by an instruction before the `return`, or by the
 * interpreter as an exception leaves. So the code needs no handler, and no interrupt can come
 * between the begin and the certainty of an end. */
typedef struct call_object {
    PyObject_HEAD
    /* The frame's code keeps this alive. But the stack of a generator can be got at, and so may
     * outlive its frame. Where those are marked, this is therefore a reference. */
    pz_marker *marker;
    const pz_py_frame *frame;
    uint64_t key;
    struct call_object *next_spare;
} call_object;

/* Freed ones are kept for the next calls. */
enum { MAX_SPARE_CALLS = 64 };
static struct {
    call_object *first;
    int count;
} spare_calls;

static PZ_NOINLINE void end_by_exception(const call_object *call, const PyThreadState *state)
{
    bool is_running = pz_frame(state) == call->frame;
    if (is_running)
        pz_function_fail(call->marker, call->key, PyErr_Occurred());
    else
        pz_step_abandon(call->frame);
}

static void end_call(PyObject *self)
{
    call_object *call = (call_object *)self;
    PyThreadState *state = pz_thread_state();
    const pz_py_frame *frame = pz_frame(state);
    /* After throw(), a generator may come to its end without having passed a step mark. */
    if (HAS_STEP_MARKS && pz_unlikely(call->key & PZ_KEY_RESUMABLE) && frame == call->frame)
        pz_step_resume(frame, call->marker);
    if (pz_likely(frame == call->frame) && pz_likely(!is_raising(state))) {
        /* The value that is to be returned has just been swapped into this object's place. If it is
         * a constant, this object is still there, and stands in for it. */
        pz_function_end(call->marker, call->key, bottom_of_stack(frame), state);
    } else {
        end_by_exception(call, state);
    }
    if (HAS_STEP_MARKS)
        Py_DECREF(call->marker);
    if (pz_unlikely(spare_calls.count == MAX_SPARE_CALLS)) {
        PyObject_Free(self);
        return;
    }
    call->next_spare = spare_calls.first;
    spare_calls.first = call;
    spare_calls.count++;
}

static PyObject *no_next(PyObject *Py_UNUSED(self)) { return NULL; }

static PyTypeObject call_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "perfzone._marks.Call",
    .tp_basicsize = sizeof(call_object),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_iter = PyObject_SelfIter,
    .tp_iternext = no_next,
    .tp_dealloc = end_call,
};

/* Whether the frame is at the marks that begin its call, which is the only time that the bottom of
 * its stack has its own marker. If not, some code that looks through the constants of a function
 * has come upon ours, and is to find it as empty as b"". */
PZ_INLINE bool is_beginning(const pz_py_frame *frame, const pz_marker *marker)
{
    if (pz_unlikely(!frame) || pz_unlikely(frame->owner > FRAME_OWNED_BY_GENERATOR))
        return false;
    if (pz_unlikely(!marker->is_inline) ||
        pz_unlikely(bottom_of_stack(frame) != (PyObject *)marker))
        return false;
    const PyCodeObject *code = pz_frame_code(frame);
    return pz_likely(pz_last_marker(code) == marker) || pz_find_marker(code) == marker;
}

static PyObject *begin_call(PyObject *marker)
{
    PyThreadState *state = pz_thread_state();
    const pz_py_frame *frame = pz_frame(state);
    if (pz_unlikely(!is_beginning(frame, (pz_marker *)marker)))
        return PyObject_CallFunction((PyObject *)&PyReversed_Type, "(())");
    call_object *call = spare_calls.first;
    if (pz_likely(call)) {
        spare_calls.first = call->next_spare;
        spare_calls.count--;
        Py_SET_REFCNT(call, 1);
    } else {
        PZ_OWN_ALLOCATIONS;
        call = PyObject_New(call_object, &call_type);
        if (!call)
            return NULL;
    }
    call->marker = (pz_marker *)(HAS_STEP_MARKS ? Py_NewRef(marker) : marker);
    call->frame = frame;
    call->key = pz_function_key(frame);
    pz_function_begin(call->marker, call->key, state);
    return (PyObject *)call;
}

/* ---- Steps ---- */

#if HAS_STEP_MARKS

enum step_event { BEFORE_YIELD, AFTER_YIELD, IN_HANDLER };

/* A constant that reports an event of the running generator whenever its truth is tested. */
typedef struct {
    PyObject_HEAD
    enum step_event event;
} step_mark;

/* Says what kind of yield the running mark is beside, from the nearest RESUME in that direction. */
static enum pz_yield_kind yield_kind(const pz_py_frame *frame, int direction)
{
    const _Py_CODEUNIT *at = frame->prev_instr;
    while (_Py_OPCODE(*at) != RESUME && _Py_OPCODE(*at) != RESUME_QUICK)
        at += direction;
    return (enum pz_yield_kind)(_Py_OPARG(*at) & PZ_YIELD_KIND_MASK);
}

/* Returns the place of the iterator that the frame waits for. The interpreter keeps its stack
 * pointer to itself, but the top of the stack has the mark, and below that the value in transit. */
static pz_stack_slot *awaited_below(const pz_py_frame *frame, const step_mark *mark)
{
    pz_stack_slot *top = (pz_stack_slot *)frame->localsplus + frame->f_code->co_nlocalsplus;
    while (*top != (PyObject *)mark)
        top++;
    return top - 2;
}

/* As for a marker, other code may come upon the constant and test it. */
static bool is_running_step_mark(const pz_py_frame *frame)
{
    return frame && pz_frame_is_resumable(frame) && _Py_OPCODE(*frame->prev_instr) == UNARY_NOT &&
           pz_find_marker(frame->f_code);
}

static int report_step(PyObject *self)
{
    const step_mark *mark = (step_mark *)self;
    const pz_py_frame *frame = pz_frame(pz_thread_state());
    if (!is_running_step_mark(frame))
        return false;
    const pz_marker *marker = pz_find_marker(frame->f_code);
    if (mark->event == BEFORE_YIELD)
        pz_before_yield(frame, yield_kind(frame, 1), awaited_below(frame, mark));
    else if (mark->event == AFTER_YIELD)
        pz_after_yield(frame, marker, yield_kind(frame, -1), awaited_below(frame, mark));
    else
        pz_step_resume(frame, marker);
    return false;
}

static PyTypeObject step_mark_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "perfzone._marks.StepMark",
    .tp_basicsize = sizeof(step_mark),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_as_number = &(PyNumberMethods){.nb_bool = report_step},
    .tp_as_buffer = &pz_empty_buffer,
};

static bool add_step_mark(PyObject *module, const char *name, enum step_event event)
{
    step_mark *mark = PyObject_New(step_mark, &step_mark_type);
    if (!mark)
        return false;
    mark->event = event;
    int status = PyModule_AddObjectRef(module, name, (PyObject *)mark);
    Py_DECREF(mark);
    return status == 0;
}

static bool add_step_marks(PyObject *module)
{
    if (PyModule_AddType(module, &step_mark_type) < 0)
        return false;
    if (!add_step_mark(module, "BEFORE_YIELD", BEFORE_YIELD))
        return false;
    if (!add_step_mark(module, "AFTER_YIELD", AFTER_YIELD))
        return false;
    return add_step_mark(module, "IN_HANDLER", IN_HANDLER);
}

#else

static bool add_step_marks(PyObject *Py_UNUSED(module)) { return true; }

#endif

bool pz_add_inline_marks(PyObject *module)
{
    pz_marker_type.tp_iter = begin_call;
    if (PyType_Ready(&call_type) < 0 || !add_step_marks(module))
        return false;
    return PyModule_AddObjectRef(module, "HAS_INLINE_MARKS", Py_True) == 0;
}

#else

bool pz_add_inline_marks(PyObject *module)
{
    return PyModule_AddObjectRef(module, "HAS_INLINE_MARKS", Py_False) == 0;
}

#endif
