/* Python 3.11 has no sys.monitoring, so there a marked function has instructions that report its
 * calls and steps. perfzone/instrument/inline_marks.py inserts them, and describes them. */
#ifndef PZ_INLINE_MARKS_H
#define PZ_INLINE_MARKS_H

#include <Python.h>
#include <stdbool.h>

/* In 3.11, makes markers iterable, and adds StepMark and its instances BEFORE_YIELD, AFTER_YIELD
 * and IN_HANDLER to the module. Call it before the Marker type is readied. Returns false with an
 * exception. */
bool pz_add_inline_marks(PyObject *module);

#endif
