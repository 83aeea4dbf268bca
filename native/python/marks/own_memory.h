/* Memory for the marks themselves, which is kept out of the program's counts of allocations. */
#ifndef PZ_OWN_MEMORY_H
#define PZ_OWN_MEMORY_H

#include <Python.h>

#include "allocations/own.h"

/* As PyMem_Malloc. */
static inline void *pz_own_memory(size_t bytes)
{
    PZ_OWN_ALLOCATIONS;
    return PyMem_Malloc(bytes);
}

/* As PyObject_New, for a type that the collector does not track. */
static inline void *pz_own_object(PyTypeObject *type)
{
    PZ_OWN_ALLOCATIONS;
    return PyObject_New(PyObject, type);
}

#endif
