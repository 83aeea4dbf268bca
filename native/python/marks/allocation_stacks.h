/* Gives the recorder's allocation samples their Python stacks. */
#ifndef PZ_ALLOCATION_STACKS_H
#define PZ_ALLOCATION_STACKS_H

#include <stdbool.h>

#include "python/marks/versions.h"

/* Takes True to begin, and False to end. That must come before Python frees its threads' states. */
PyObject *pz_py_read_allocation_stacks(PyObject *module, PyObject *is_on);

/* Whether the running function has a use of that name, as a global or an attribute. */
bool pz_running_code_names(const char *name);

#endif
