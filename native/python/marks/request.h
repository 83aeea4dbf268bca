/* A request that a web service is answering: its call, and what is known of its outcome so far.
 * wsgi.c and asgi.c follow the two protocols, and tell this what they see.
 *
 * This is in C because a small request takes about 100 microseconds, of which we may add two.
 */
#ifndef PZ_REQUEST_H
#define PZ_REQUEST_H

#include "python/marks/call_handle.h"

enum {
    PZ_HTTP_SWITCHING_PROTOCOLS = 101,
    PZ_HTTP_NO_CONTENT = 204,
    PZ_HTTP_NOT_MODIFIED = 304,
    PZ_HTTP_FORBIDDEN = 403,
    PZ_HTTP_CLIENT_CLOSED_REQUEST = 499, /* This is nginx's, and is never sent. */
    PZ_HTTP_INTERNAL_SERVER_ERROR = 500,
};

/* The object's critical section guards the references that change. */
typedef struct {
    PyObject_HEAD
    pz_call_handle *call;
    PyObject *prefix;            /* the templates of the mounts that it has gone through, or NULL */
    PyObject *route_finder;      /* the program's function and its argument, as a pair, or NULL */
    PyObject *response_headers;  /* or NULL */
    PyObject *failure;           /* the type of an exception that became the response, or NULL */
    PyObject *earlier_exception; /* that was being handled already as it began, or NULL */
    int status;                  /* 0 until the response begins */
    int64_t body_bytes;          /* that the server has taken */
    bool is_in_application;      /* A layer that is entered now is an inner one. */
    bool is_head, has_id, has_route, has_trailers, has_sent_all, has_hung_up;
    bool is_adopted;   /* Its call is that of a span. */
    char trace_id[32]; /* from its traceparent, or else zeros */
} pz_request;

/* What is known as a request arrives. A text is empty if it is missing. */
struct pz_arrival {
    struct pz_text method, request_id, traceparent;
    PyObject *connection; /* the environ or the scope */
    PyObject *describe;   /* None, or a function of the call's handle and the connection */
};

/* None of these functions raises, and pz_request_end() keeps an exception that is pending. */

/* Begins the call, and makes the request the current one. Returns a new reference, or NULL if
 * there is no memory. */
pz_request *pz_request_begin(const struct pz_arrival *arrival);

/* Returns a new reference to the request that the running code works for, or else NULL. */
pz_request *pz_open_request(void);

/* Returns a new reference to the request that an outer layer has begun, or else NULL. */
pz_request *pz_request_of_outer_layer(void);

void pz_request_make_current(pz_request *request);

/* Unless `function` is None, the route will be what it returns for `connection` at the end. */
void pz_request_find_route_with(pz_request *request, PyObject *function, PyObject *connection);

/* `headers` may be NULL. */
void pz_request_respond(pz_request *request, int status, PyObject *headers);

/* Whether the client has been sent all that it waits for. It may then close without hanging up. */
bool pz_request_is_answered(pz_request *request);

/* The type of the exception that is being handled, if it came during the request, or else NULL. */
PyObject *pz_request_handled_exception(const pz_request *request);

/* `raised` is the type of an exception that reaches the server, or NULL. Only the first counts. */
void pz_request_end(pz_request *request, PyObject *raised);

/* Whether a server raises this type of exception to say that the client has gone. */
bool pz_is_disconnection(PyObject *type);

/* The text of a str or of bytes, which keeps it valid. It is empty for NULL or any other object. */
struct pz_text pz_protocol_text(PyObject *object);

/* Gives the name and the value of a header in a list or tuple of pairs. Returns false past its end,
 * and for any other iterable, which reading might use up. */
bool pz_header_at(PyObject *headers, Py_ssize_t at, struct pz_text *name, PyObject **value);

/* Returns a borrowed reference, or NULL if there is no such key or `object` is not a dict. */
PZ_INLINE PyObject *pz_item_of(PyObject *object, PyObject *key)
{
    PyObject *item = PyDict_Check(object) ? PyDict_GetItemWithError(object, key) : NULL;
    if (!item && PyErr_Occurred())
        PyErr_Clear();
    return item;
}

PZ_INLINE bool pz_text_equals(struct pz_text text, const char *wanted)
{
    return text.size == strlen(wanted) && memcmp(text.bytes, wanted, strlen(wanted)) == 0;
}

/* Case is ignored. */
PZ_INLINE bool pz_is_header(struct pz_text name, const char *wanted)
{
    return name.size == strlen(wanted) && strncasecmp(name.bytes, wanted, name.size) == 0;
}

/* Adds the functions that _marks.pyi lists for requests. Returns false with an exception. */
bool pz_add_requests(PyObject *module);

#endif
