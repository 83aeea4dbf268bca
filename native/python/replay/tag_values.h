/* The values of tags as Python has them: a bool, an int, a float or bytes. */
#ifndef PZ_TAG_VALUES_H
#define PZ_TAG_VALUES_H

#include <Python.h>

#include "slices/classifier.h"
#include "slices/tally.h"

/* `_replay.Tally`, which src/perfzone/_replay.pyi describes. */
struct pz_py_tally {
    PyObject_HEAD
    struct pz_tally tally;
};

extern PyTypeObject pz_tally_type;

/* Start from {0}. */
struct pz_py_classifier {
    struct pz_classifier classifier;
    PyObject *ask;
};

/* Takes a RawClassifier of _replay.pyi, which must outlive the result. If it returns false, it has
 * set an exception. Call pz_classifier_free() in either case. */
bool pz_py_parse_classifier(struct pz_py_classifier *parsed, PyObject *given);

#endif
