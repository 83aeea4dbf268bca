/* Follows the steps of marked generators and coroutines through the public API, which shows neither
 * the bytecode's meaning nor the iterator that a frame is waiting for. */

#include "python/marks/step_events.h"

#if PZ_PUBLIC_API_ONLY

/* An awaitable that is written as a class puts its own methods between two coroutines. */
enum { MAX_PLAIN_FRAMES = 16 };

/* It is never released, as another thread may be about to read it. */
static PyObject *async_yield_type = NULL;

PyObject *pz_py_set_async_yield_type(PyObject *Py_UNUSED(module), PyObject *type)
{
    pz_release(&async_yield_type, type == Py_None ? NULL : Py_NewRef(type));
    Py_RETURN_NONE;
}

static enum pz_suspension suspension_of(const pz_py_frame *frame, PyObject *value)
{
    if (!(pz_code_flags(pz_frame_code(frame)) & CO_ASYNC_GENERATOR))
        return pz_frame_is_async(frame) ? PZ_AWAITS : PZ_YIELDS;
    PyObject *yield_type = pz_acquire(&async_yield_type);
    if (!yield_type)
        return PZ_UNSEEN;
    return (PyObject *)Py_TYPE(value) == yield_type ? PZ_YIELDS : PZ_AWAITS;
}

void pz_on_yield(const pz_py_frame *frame, PyObject *Py_UNUSED(offset), PyObject *value)
{
    enum pz_suspension how = suspension_of(frame, value);
    if (pz_step_suspend(frame, how) && how == PZ_UNSEEN)
        pz_warn_of_shortfall(PZ_CANNOT_SEE_ASYNC_YIELD);
}

void pz_on_resume(const pz_py_frame *frame, const pz_marker *marker, PyObject *Py_UNUSED(offset))
{
    pz_step_resume(frame, marker);
}

/* Returns the nearest marked frame, at or above this one, in the same chain of generators. */
static const pz_py_frame *nearest_marked(const pz_py_frame *frame)
{
    int plain_frames = 0;
    for (; frame && plain_frames < MAX_PLAIN_FRAMES; frame = pz_caller(frame)) {
        if (!pz_frame_is_resumable(frame))
            plain_frames++;
        else if (pz_last_marker(pz_frame_code(frame)))
            return frame;
        else
            plain_frames = 0;
    }
    return NULL;
}

/* throw() and close() go first to the innermost iterator of a chain (see delegate.h), with no event
 * for the frames that wait for it. Those are the callers that are still suspended. Their calls are
 * put back, outermost first, so that what runs now is inside them. But their steps may have begun
 * earlier, and may end unseen if the iterator yields again, so their counts are given up. */
void pz_on_throw(const pz_py_frame *frame, const pz_marker *Py_UNUSED(marker))
{
    frame = nearest_marked(frame);
    const pz_marker *marker = frame ? pz_last_marker(pz_frame_code(frame)) : NULL;
    if (!marker || !pz_step_is_suspended(frame))
        return;
    pz_on_throw(pz_caller(frame), NULL);
    pz_step_resume(frame, marker);
    if (pz_step_suspend(frame, PZ_UNSEEN))
        pz_warn_of_shortfall(PZ_CANNOT_SEE_THROW);
    pz_step_resume(frame, marker);
}

#endif
