/* Takes the place of internals.h on a Python that is newer than we know, and uses only documented
 * functions and attributes. internals.h says what each function gives. Include this through
 * interpreter.h. */
#ifndef PZ_PUBLIC_API_H
#define PZ_PUBLIC_API_H

#include <Python.h>

#include "allocations/own.h"
#include "record/private.h"

/* Python makes a frame's object when it is first asked for, and keeps it for as long as the frame
 * runs or is suspended. So it can be borrowed, and its address can stand for the frame. */
typedef PyFrameObject pz_py_frame;

/* Call this as the module loads. Returns false with an exception. */
bool pz_public_api_ready(void);

PZ_INLINE const pz_py_frame *pz_frame(const PyThreadState *Py_UNUSED(state))
{
    PZ_OWN_ALLOCATIONS;
    return PyEval_GetFrame();
}

/* Only the sampler needs these three, and it cannot read such a Python. */
PZ_INLINE uintptr_t pz_frame_of_coroutine(const PyObject *Py_UNUSED(coroutine)) { return 0; }
PZ_INLINE uintptr_t pz_frame_of_object(const PyFrameObject *Py_UNUSED(object)) { return 0; }
PZ_INLINE uintptr_t pz_context_address(const PyThreadState *Py_UNUSED(state)) { return 0; }

/* All of these keep any exception that is set, and raise none. */
const pz_py_frame *pz_caller(const pz_py_frame *frame);
bool pz_frame_is_resumable(const pz_py_frame *frame);
PyCodeObject *pz_frame_code(const pz_py_frame *frame);
int pz_code_flags(const PyCodeObject *code);
PyObject *pz_code_name(const PyCodeObject *code);
PyObject *pz_code_file(const PyCodeObject *code);
const void *pz_instruction(const PyThreadState *state);
uint64_t pz_context_version(const PyThreadState *state);

/* These two return a new reference, or NULL. The place is the tuple of the code's file, qualified
 * name and first line. */
PyObject *pz_code_constants(const PyCodeObject *code);
PyObject *pz_code_place(const PyCodeObject *code);

/* What cannot be done without the internals. */
enum pz_shortfall {
    PZ_CANNOT_SEE_BLOCK,
    PZ_CANNOT_SEE_THROW,
    PZ_CANNOT_SEE_ASYNC_YIELD,
    PZ_CANNOT_SEE_SWITCH,
    PZ_SHORTFALLS
};

/* Tells the user, once in a recording, what has been lost. */
void pz_warn_of_shortfall(enum pz_shortfall shortfall);

#endif
