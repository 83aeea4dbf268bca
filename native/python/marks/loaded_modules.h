/* Looks into modules that the program may have loaded, without importing any, and without ever
 * raising into the program. */
#ifndef PZ_MODULES_H
#define PZ_MODULES_H

#include <Python.h>

/* Each returns a new reference, or NULL with no exception set. */
PyObject *pz_loaded(const char *module, const char *attribute);
PyObject *pz_call_loaded(const char *module, const char *function);

/* Clears any exception. Ctrl-C is raised again later, where the program will see it. */
void pz_forgive(void);

#endif
