/* Events and plans as Python sees them. */
#ifndef PZ_PY_PLANS_H
#define PZ_PY_PLANS_H

#include <Python.h>

#include "counters/plan.h"

/* A plan with only its events filled in, to be freed. An unknown name raises LookupError(name). */
struct pz_plan *pz_new_plan(const char *list);

PyObject *pz_plan_object(const struct pz_plan *plan);

/* Takes over a new reference. After any failure, the list is NULL. */
void pz_append_item(PyObject **list, PyObject *item);

#endif
