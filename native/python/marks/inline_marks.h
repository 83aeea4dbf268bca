/* A marked function may have instructions that report its calls and steps. They are all that Python
 * 3.11 allows, and up to 3.13 they cost less than sys.monitoring does.
 * perfzone/instrument/inline_marks.py inserts them, and describes them. */
#ifndef PZ_INLINE_MARKS_H
#define PZ_INLINE_MARKS_H

#include <Python.h>
#include <stdbool.h>

/* Adds HAS_INLINE_MARKS to the module, and if that is true makes markers iterable. In 3.11 it also
 * adds StepMark and its instances BEFORE_YIELD, AFTER_YIELD and IN_HANDLER. Call it before the
 * Marker type is readied. Returns false with an exception. */
bool pz_add_inline_marks(PyObject *module);

#endif
