/* Decides whether the extension may use CPython's internals. */
#ifndef PZ_VERSIONS_H
#define PZ_VERSIONS_H

#include <Python.h>

/* Raise this only after reviewing the files that docs/architecture/python.md lists against
 * the new version. */
#define PZ_FIRST_UNKNOWN_PYTHON 0x03100000

/* A build may also ask for this, so that it can be tested before there is such a Python. */
#ifndef PZ_PUBLIC_API_ONLY
#define PZ_PUBLIC_API_ONLY (PY_VERSION_HEX >= PZ_FIRST_UNKNOWN_PYTHON)
#endif

#if PZ_PUBLIC_API_ONLY && PY_VERSION_HEX < 0x030e0000
#error "PERFZONE_PUBLIC_API_ONLY needs Python 3.14 or later"
#endif

#endif
