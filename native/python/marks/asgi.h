/* Follows a request or a websocket through ASGI, by the messages that it sends and receives. */
#ifndef PZ_ASGI_H
#define PZ_ASGI_H

#include "python/marks/request.h"

/* Adds begin_asgi() and end_asgi(). Returns false with an exception. */
bool pz_add_asgi(PyObject *module);

#endif
