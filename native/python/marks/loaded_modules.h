/* Looks into modules that the program may have loaded, and into their objects, without importing
 * anything and without ever raising into the program. */
#ifndef PZ_LOADED_MODULES_H
#define PZ_LOADED_MODULES_H

#include <Python.h>
#include <stdbool.h>

/* Clears any exception. Ctrl-C is raised again later, where the program will see it. */
void pz_discard_error(void);

/* Fills `names` with a string for each spelling. Returns false with an exception. */
bool pz_intern_all(PyObject **names, const char *const *spellings, size_t count);

/* Each of these returns a new reference, or NULL with no exception set. */

PyObject *pz_loaded_attribute(const char *module, const char *attribute);

/* Calls the function with no arguments. */
PyObject *pz_call_loaded(const char *module, const char *function);

static inline PyObject *pz_optional_attribute(PyObject *object, PyObject *name)
{
    PyObject *value;
#if PY_VERSION_HEX >= 0x030d0000
    PyObject_GetOptionalAttr(object, name, &value);
#else
    _PyObject_LookupAttr(object, name, &value);
#endif
    pz_discard_error();
    return value;
}

#endif
