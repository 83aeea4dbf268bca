/* Follows a request through WSGI (PEP 3333), from the call of the application to the last byte. */
#ifndef PZ_WSGI_H
#define PZ_WSGI_H

#include "python/marks/request.h"

/* Adds serve_wsgi(). Returns false with an exception. */
bool pz_add_wsgi(PyObject *module);

#endif
