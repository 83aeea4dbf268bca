/* _replay.Batches, which gives the rows of one file a few blocks at a time. */
#ifndef PZ_PY_BATCHES_H
#define PZ_PY_BATCHES_H

#include <Python.h>

extern PyTypeObject pz_batches_type;

#endif
