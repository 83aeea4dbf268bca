/* Reads the values that WSGI and ASGI pass around, and makes those from a client fit to be tags.
 * None of these functions raises. */
#ifndef PZ_HTTP_VALUES_H
#define PZ_HTTP_VALUES_H

#include "python/marks/text.h"

enum {
    PZ_HTTP_SWITCHING_PROTOCOLS = 101,
    PZ_HTTP_NO_CONTENT = 204,
    PZ_HTTP_NOT_MODIFIED = 304,
    PZ_HTTP_FORBIDDEN = 403,
    PZ_HTTP_CLIENT_CLOSED_REQUEST = 499, /* This is nginx's, and is never sent. */
    PZ_HTTP_INTERNAL_SERVER_ERROR = 500,
};

enum { PZ_MAX_ID_BYTES = 128, PZ_TRACE_ID_BYTES = 32 };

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

/* A client can send any word as its method, and those must not each become a value. */
struct pz_text pz_known_method(struct pz_text method);

/* A W3C traceparent is VERSION-TRACE-SPAN-FLAGS, in hexadecimal. A trace of zeros is invalid. */
struct pz_text pz_trace_id_of(struct pz_text traceparent);

/* A header has no known encoding, so any byte but printable ASCII becomes a question mark. */
struct pz_text pz_printable_id(struct pz_text id, char copy[PZ_MAX_ID_BYTES]);

#endif
