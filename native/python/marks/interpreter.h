/* Reads the running Python frame and the thread's state from CPython's private structures, since
 * the public way would allocate a frame object for every function that opens a zone. Review this
 * file for each new version of Python. */
#ifndef PZ_INTERPRETER_H
#define PZ_INTERPRETER_H

#include <Python.h>

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wconversion"
#pragma GCC diagnostic ignored "-Wsign-conversion"
#define Py_BUILD_CORE 1
#if PY_VERSION_HEX >= 0x030e0000
#include <internal/pycore_interpframe_structs.h>
#else
#undef _PyGC_FINALIZED
#include <internal/pycore_frame.h>
#endif
#undef Py_BUILD_CORE
#pragma GCC diagnostic pop

#include "record/private.h"

typedef struct _PyInterpreterFrame pz_py_frame;

PZ_INLINE PyThreadState *pz_thread_state(void)
{
#if PY_VERSION_HEX >= 0x030d0000
    return PyThreadState_GetUnchecked();
#else
    return _PyThreadState_UncheckedGet();
#endif
}

/* Returns the running frame, or NULL if no Python code is running on the thread. */
PZ_INLINE const pz_py_frame *pz_frame(const PyThreadState *state)
{
#if PY_VERSION_HEX >= 0x030d0000
    return state->current_frame;
#else
    return state->cframe->current_frame;
#endif
}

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

PZ_INLINE PyObject *pz_frame_globals(const pz_py_frame *frame) { return frame->f_globals; }

/* Whether the frame can `await`: it is resumable, and is not a plain generator's. */
PZ_INLINE bool pz_frame_is_async(const pz_py_frame *frame)
{
    return pz_frame_is_resumable(frame) &&
           pz_frame_code(frame)->co_flags &
               (CO_COROUTINE | CO_ASYNC_GENERATOR | CO_ITERABLE_COROUTINE);
}

/* Returns the address of the running instruction, or NULL. It tells one place in the program from
 * every other, for as long as its code object lives. */
PZ_INLINE const void *pz_instruction(const PyThreadState *state)
{
    const pz_py_frame *frame = pz_frame(state);
#if PY_VERSION_HEX >= 0x030d0000
    return frame ? frame->instr_ptr : NULL;
#else
    return frame ? frame->prev_instr : NULL;
#endif
}

/* The recorder pairs an end with its begin by their key (see enum pz_key_flag). This is the key of
 * a call whose begin and end have no frame in common. */
enum { PZ_NO_FRAME_KEY = 8 };

/* Returns the key for a `with` block. A block begins and ends in one frame, which no other running
 * code shares, so the frame's address will do. */
PZ_INLINE uint64_t pz_frame_key(const PyThreadState *state)
{
    const pz_py_frame *frame = pz_frame(state);
    if (pz_unlikely(!frame))
        return PZ_NO_FRAME_KEY;
    return (uintptr_t)frame | (pz_frame_is_resumable(frame) ? PZ_KEY_RESUMABLE : 0);
}

/* pz_context_version() never returns this, so giving it to the recorder makes the thread's next
 * probe sync (see execution_context.h). */
enum { PZ_NO_CONTEXT_VERSION = 0 };

/* Returns a number that changes when a contextvars.Context is entered or left, as every event loop
 * does for each step, and when greenlets switch. */
PZ_INLINE uint64_t pz_context_version(const PyThreadState *state) { return state->context_ver + 1; }

#endif
