/* Converts a report on frames, from a file or from the live history, to the RawFrames of
 * _replay.pyi. Both _replay and _marks include this. */
#ifndef PZ_PYTHON_FRAME_REPORT_H
#define PZ_PYTHON_FRAME_REPORT_H

#include <Python.h>

#include "replay/frames.h"

static inline PyObject *pz_bytes_of(const struct pz_vector *vector, size_t item_bytes)
{
    return PyBytes_FromStringAndSize(vector->items, (Py_ssize_t)(vector->count * item_bytes));
}

/* Frees the report. If it is not `whole`, memory ran out while it was made, and this raises. */
static inline PyObject *pz_frame_report_object(struct pz_frame_report *report, bool whole)
{
    PyObject *object;
    if (whole)
        object = Py_BuildValue("NNNKN", pz_bytes_of(&report->rows, sizeof(struct pz_frame_row)),
                               pz_bytes_of(&report->details, 1),
                               pz_bytes_of(&report->spans, sizeof(struct pz_frame_span)),
                               (unsigned long long)report->gpu_frames,
                               PyBool_FromLong(report->has_left_out));
    else
        object = PyErr_NoMemory();
    pz_frame_report_free(report);
    return object;
}

#endif
