/* The type Ledger of _replay.pyi. */
#ifndef PZ_PYTHON_LEDGER_H
#define PZ_PYTHON_LEDGER_H

#include <Python.h>

extern PyTypeObject pz_ledger_type;

#endif
