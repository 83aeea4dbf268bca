/* What passes between a server and an application in place of a function, a body or an awaitable,
 * so that a request's progress is seen. It has every attribute of the object that it stands for. */
#ifndef PZ_STAND_IN_H
#define PZ_STAND_IN_H

#include "python/marks/request.h"

typedef struct {
    PyObject_HEAD
    vectorcallfunc vectorcall; /* if it stands for a function */
    pz_request *request;
    PyObject *target;
    PyObject *iterator;   /* over the target, or NULL */
    bool closes_response; /* If it is freed, nothing else will end the request. */
} pz_stand_in;

/* `type` derives from pz_stand_in_type. Returns a new reference, or NULL with an exception. */
pz_stand_in *pz_stand_in_new(PyTypeObject *type, pz_request *request, PyObject *target);

/* Returns a new reference to a stand-in that `call` implements, or NULL with an exception. */
PyObject *pz_stand_in_for_function(pz_request *request, PyObject *function, vectorcallfunc call);

extern PyTypeObject pz_stand_in_type;

/* Returns false with an exception. */
bool pz_stand_ins_ready(void);

#endif
