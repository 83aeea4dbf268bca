/* Reads the running Python frame and the thread's state from CPython's private structures, since
 * the public way would allocate a frame object for every function that opens a zone. Review this
 * file for each new version of Python. Include it through interpreter.h. */
#ifndef PZ_INTERNALS_H
#define PZ_INTERNALS_H

#include <Python.h>

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wconversion"
#pragma GCC diagnostic ignored "-Wsign-conversion"
#define Py_BUILD_CORE 1
#if PY_VERSION_HEX >= 0x030e0000
#include <internal/pycore_frame.h>
#include <internal/pycore_interpframe_structs.h>
#else
#undef _PyGC_FINALIZED
#include <internal/pycore_frame.h>
#endif
#undef Py_BUILD_CORE
#pragma GCC diagnostic pop

#include "record/private.h"

typedef struct _PyInterpreterFrame pz_py_frame;

/* Returns the place in which the thread keeps its running frame. */
PZ_INLINE pz_py_frame **pz_frame_link(const PyThreadState *state)
{
#if PY_VERSION_HEX >= 0x030d0000
    return (pz_py_frame **)&state->current_frame;
#else
    return &state->cframe->current_frame;
#endif
}

/* Takes the running frame off the thread, and leaves its caller running. */
PZ_INLINE void pz_unlink_frame(PyThreadState *state, pz_py_frame *frame)
{
#if PY_VERSION_HEX >= 0x030f0000
    /* Python's sampling profiler reuses what it has read of the stack below this frame. */
    if (state->last_profiled_frame == frame) {
        state->last_profiled_frame = frame->previous;
        state->last_profiled_frame_seq++;
    }
#endif
    *pz_frame_link(state) = frame->previous;
    frame->previous = NULL;
}

/* Returns the running frame. If no Python code is running on the thread, that is NULL, or from 3.15
 * a frame of the interpreter's own, whose code is None. */
PZ_INLINE const pz_py_frame *pz_frame(const PyThreadState *state) { return *pz_frame_link(state); }

/* Returns the calling frame, or NULL. It passes over the frames that the interpreter adds where C
 * calls Python. */
PZ_INLINE const pz_py_frame *pz_caller(const pz_py_frame *frame)
{
    do
        frame = frame->previous;
    while (frame && frame->owner > FRAME_OWNED_BY_FRAME_OBJECT);
    return frame;
}

/* Whether the frame is that of a generator, a coroutine or an async generator. */
PZ_INLINE bool pz_frame_is_resumable(const pz_py_frame *frame)
{
    return frame->owner == FRAME_OWNED_BY_GENERATOR;
}

/* A frame's code object and its function, as borrowed references. */
#if PY_VERSION_HEX >= 0x030e0000
/* From 3.14 a frame's references have flags in their two low bits. */
#define pz_frame_code(frame) ((PyCodeObject *)((frame)->f_executable.bits & ~(uintptr_t)3))
#define pz_frame_function(frame) ((PyObject *)((frame)->f_funcobj.bits & ~(uintptr_t)3))
#elif PY_VERSION_HEX >= 0x030d0000
#define pz_frame_code(frame) ((PyCodeObject *)(frame)->f_executable)
#define pz_frame_function(frame) ((frame)->f_funcobj)
#elif PY_VERSION_HEX >= 0x030c0000
#define pz_frame_code(frame) ((frame)->f_code)
#define pz_frame_function(frame) ((frame)->f_funcobj)
#else
#define pz_frame_code(frame) ((frame)->f_code)
#define pz_frame_function(frame) ((PyObject *)(frame)->f_func)
#endif

PZ_INLINE int pz_code_flags(const PyCodeObject *code) { return code->co_flags; }

/* These two return new references. */
PZ_INLINE PyObject *pz_code_name(const PyCodeObject *code) { return Py_NewRef(code->co_name); }
PZ_INLINE PyObject *pz_code_file(const PyCodeObject *code) { return Py_NewRef(code->co_filename); }

/* Whether the generator or coroutine that owns the frame is in the middle of a step. */
PZ_INLINE bool pz_generator_is_running(const pz_py_frame *frame)
{
    const PyGenObject *generator = (void *)((char *)frame - offsetof(PyGenObject, gi_iframe));
    return generator->gi_frame_state == FRAME_EXECUTING;
}

/* Returns the address of the frame that a coroutine owns. */
PZ_INLINE uintptr_t pz_frame_of_coroutine(const PyObject *coroutine)
{
    return (uintptr_t)coroutine + offsetof(PyGenObject, gi_iframe);
}

/* Returns the address of the frame that a frame object stands for. */
PZ_INLINE uintptr_t pz_frame_of_object(const PyFrameObject *object)
{
    return (uintptr_t)object->f_frame;
}

/* Changes how many more levels calls through C may nest before a RecursionError. From 3.14 Python
 * goes by the room on the stack instead. */
PZ_INLINE void pz_add_recursion_room(PyThreadState *state, int levels)
{
#if PY_VERSION_HEX < 0x030c0000
    state->recursion_remaining += levels;
#elif PY_VERSION_HEX < 0x030e0000
    state->c_recursion_remaining += levels;
#else
    (void)state;
    (void)levels;
#endif
}

/* An instruction is an opcode and its argument. Every YIELD_VALUE is followed by a RESUME, whose
 * argument's low bits say what kind of yield it is. */
enum { PZ_INSTRUCTION_BYTES = 2, PZ_YIELD_KIND_MASK = 3 };
enum pz_yield_kind { PZ_AFTER_YIELD = 1, PZ_AFTER_YIELD_FROM, PZ_AFTER_AWAIT };

/* Says how a call stops at such a yield. */
PZ_INLINE enum pz_suspension pz_suspension_of(const PyCodeObject *code, enum pz_yield_kind kind)
{
    bool awaits = kind == PZ_AFTER_AWAIT || code->co_flags & CO_ITERABLE_COROUTINE;
    return awaits ? PZ_AWAITS : PZ_YIELDS;
}

/* A place on a frame's stack of values. pz_slot_set() takes over the reference that it is given. */
#if PY_VERSION_HEX >= 0x030e0000
typedef _PyStackRef pz_stack_slot;

PZ_INLINE PyObject *pz_slot_get(const pz_stack_slot *slot)
{
    return (PyObject *)(slot->bits & ~(uintptr_t)3);
}

PZ_INLINE void pz_slot_set(pz_stack_slot *slot, PyObject *value)
{
    PyObject *old = pz_slot_get(slot);
    bool is_counted = slot->bits == (uintptr_t)old;
    slot->bits = (uintptr_t)value;
    if (is_counted)
        Py_DECREF(old);
}
#else
typedef PyObject *pz_stack_slot;

PZ_INLINE PyObject *pz_slot_get(const pz_stack_slot *slot) { return *slot; }
PZ_INLINE void pz_slot_set(pz_stack_slot *slot, PyObject *value) { Py_SETREF(*slot, value); }
#endif

/* In a callback of sys.monitoring, these give the place of the iterator that an `await` or a `yield
 * from` is waiting for. It lies below the value in transit, if that is still on the stack. From
 * 3.15 there is an index between the two (see pz_awaited_is_sequence()). */
#if PY_VERSION_HEX >= 0x030f0000
#define pz_awaited_at_yield(frame) ((frame)->stackpointer - 3)
#define pz_awaited_at_resume(frame) ((frame)->stackpointer - 3)
#elif PY_VERSION_HEX >= 0x030e0000
#define pz_awaited_at_yield(frame) ((frame)->stackpointer - 2)
#define pz_awaited_at_resume(frame) ((frame)->stackpointer - 2)
#else
#define pz_awaited_at_yield(frame) ((pz_stack_slot *)(frame)->localsplus + (frame)->stacktop - 1)
#define pz_awaited_at_resume(frame) ((pz_stack_slot *)(frame)->localsplus + (frame)->stacktop - 2)
#endif

/* From 3.15 a `yield from` makes no iterator for a list or the like. The sequence is then in the
 * iterator's place, and the slot above has an index where it otherwise has NULL. */
PZ_INLINE bool pz_awaited_is_sequence(const pz_stack_slot *awaited)
{
#if PY_VERSION_HEX >= 0x030f0000
    enum { INTEGER_FLAGS = 3 };
    return (awaited[1].bits & INTEGER_FLAGS) == INTEGER_FLAGS;
#else
    (void)awaited;
    return false;
#endif
}

/* Returns the address of the frame's instruction. It tells one place in the program from every
 * other, for as long as its code object lives. */
PZ_INLINE const void *pz_frame_instruction(const pz_py_frame *frame)
{
#if PY_VERSION_HEX >= 0x030d0000
    return frame->instr_ptr;
#else
    return frame->prev_instr;
#endif
}

/* Returns that of the running frame, or NULL. */
PZ_INLINE const void *pz_instruction(const PyThreadState *state)
{
    const pz_py_frame *frame = pz_frame(state);
    return frame ? pz_frame_instruction(frame) : NULL;
}

/* Returns how many instructions come before the frame's own in its code. */
PZ_INLINE int pz_instruction_index(const pz_py_frame *frame)
{
#if PY_VERSION_HEX >= 0x030c0000
    return PyUnstable_InterpreterFrame_GetLasti((pz_py_frame *)frame) / PZ_INSTRUCTION_BYTES;
#else
    return _PyInterpreterFrame_LASTI(frame);
#endif
}

/* Returns the address of the thread's contextvars.Context, or 0. */
PZ_INLINE uintptr_t pz_context_address(const PyThreadState *state)
{
    return (uintptr_t)state->context;
}

/* Returns a number that changes when a contextvars.Context is entered or left, as every event loop
 * does for each step, and when greenlets switch. */
PZ_INLINE uint64_t pz_context_version(const PyThreadState *state) { return state->context_ver + 1; }

#endif
