/* Makes plans from Python's lists of events, and turns plans into Python objects. */
#ifndef PZ_PY_PLANS_H
#define PZ_PY_PLANS_H

#include <Python.h>

#include "counters/plan.h"

/* Returns a plan with only its events and default options filled in, which the caller frees. On
 * failure it raises and returns NULL. An unknown name raises LookupError(name). */
struct pz_plan *pz_new_plan(const char *list);

/* Returns the RawPlan that src/perfzone/_meters.pyi describes. */
PyObject *pz_plan_object(const struct pz_plan *plan);

/* Appends `item` and steals its reference. If the item is NULL or cannot be appended, the list is
 * released and set to NULL, so that a caller need check only once, at the end. */
void pz_append_item(PyObject **list, PyObject *item);

#endif
