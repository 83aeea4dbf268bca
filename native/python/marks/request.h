/* A request that a web service is answering: its call, and what is known of its outcome so far.
 * wsgi.c and asgi.c follow the two protocols, and tell this what they see.
 *
 * This is in C because a small request takes about 100 microseconds, of which we may add two.
 */
#ifndef PZ_REQUEST_H
#define PZ_REQUEST_H

#include "python/marks/call_handle.h"
#include "python/marks/http_values.h"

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
    bool is_sending_last; /* An ASGI server has the last message, and has yet to return. */
    bool is_adopted;      /* Its call is that of a span. */
    char trace_id[PZ_TRACE_ID_BYTES]; /* from its traceparent, or else zeros */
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

/* Whether a layer need do nothing for a new request, as the recording is paused. */
bool pz_request_can_be_skipped(void);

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

/* Adds the functions that _marks.pyi lists for requests. Returns false with an exception. */
bool pz_add_requests(PyObject *module);

#endif
