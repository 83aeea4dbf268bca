/* Sees throw() and close() pass through a marked generator or coroutine.
 *
 * While a frame waits at an `await` or a `yield from`, CPython hands those two straight to the
 * iterator that it is waiting for, without running the frame. That iterator may work for long, and
 * may even yield again. So for as long as the frame is suspended, a Delegate takes the iterator's
 * place on its stack, and resumes the call around the two. It has all of the iterator's attributes.
 */
#ifndef PZ_DELEGATE_H
#define PZ_DELEGATE_H

#include "python/marks/steps.h"

#if !PZ_PUBLIC_API_ONLY

extern PyTypeObject pz_delegate_type;

/* Suspends the running frame's call at a yield of this kind. `awaited` is the place on the frame's
 * stack of the iterator that it waits for, and is not read after a plain `yield`. */
void pz_before_yield(const pz_py_frame *frame, enum pz_yield_kind kind, pz_stack_slot *awaited);

/* Resumes the call as the frame is sent a value, and gives the iterator its place back. */
void pz_after_yield(const pz_py_frame *frame, const pz_marker *marker, enum pz_yield_kind kind,
                    pz_stack_slot *awaited);

#endif

#endif
