/* What the extensions need in order to be written once for every version of Python. */
#ifndef PZ_PYTHON_COMPATIBILITY_H
#define PZ_PYTHON_COMPATIBILITY_H

#include <Python.h>

#ifndef Py_BEGIN_CRITICAL_SECTION /* Before 3.13, there is always a GIL. */
#define Py_BEGIN_CRITICAL_SECTION(object) {
#define Py_END_CRITICAL_SECTION() }
#endif

/* A table of methods has one type for functions of every signature. */
#define PZ_AS_METHOD(function) ((PyCFunction)(void (*)(void))(function))

#endif
