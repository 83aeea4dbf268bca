/* Reads texts, headers and ids, whatever objects and bytes they come as. */

#include "python/marks/http_values.h"

#include "python/marks/loaded_modules.h"

struct pz_text pz_protocol_text(PyObject *object)
{
    if (object && PyBytes_Check(object))
        return (struct pz_text){PyBytes_AS_STRING(object), (size_t)PyBytes_GET_SIZE(object)};
    if (object && PyUnicode_Check(object)) {
        Py_ssize_t size;
        const char *bytes = PyUnicode_AsUTF8AndSize(object, &size);
        if (bytes)
            return (struct pz_text){bytes, (size_t)size};
        pz_discard_error();
    }
    return (struct pz_text){"", 0};
}

static Py_ssize_t length_if_sequence(PyObject *object)
{
    bool is_sequence = object && (PyList_Check(object) || PyTuple_Check(object));
    return is_sequence ? PySequence_Fast_GET_SIZE(object) : 0;
}

bool pz_header_at(PyObject *headers, Py_ssize_t at, struct pz_text *name, PyObject **value)
{
    if (at >= length_if_sequence(headers))
        return false;
    PyObject *pair = PySequence_Fast_GET_ITEM(headers, at);
    if (length_if_sequence(pair) != 2)
        return false;
    *name = pz_protocol_text(PySequence_Fast_GET_ITEM(pair, 0));
    *value = PySequence_Fast_GET_ITEM(pair, 1);
    return true;
}

bool pz_is_disconnection(PyObject *type)
{
    /* Starlette has ClientDisconnect, and waitress has ClientDisconnected. */
    return PyErr_GivenExceptionMatches(type, PyExc_OSError) ||
           strstr(((PyTypeObject *)type)->tp_name, "ClientDisconnect");
}

struct pz_text pz_known_method(struct pz_text method)
{
    static const char *const rare[] = {"PUT",     "DELETE",  "PATCH", "HEAD",
                                       "OPTIONS", "CONNECT", "TRACE", "QUERY"};
    if (pz_text_equals(method, "GET") || pz_text_equals(method, "POST"))
        return method;
    for (size_t at = 0; at < pz_length(rare); at++)
        if (pz_text_equals(method, rare[at]))
            return method;
    return (struct pz_text){"(other)", strlen("(other)")};
}

struct pz_text pz_trace_id_of(struct pz_text traceparent)
{
    enum { START = 3, END = START + PZ_TRACE_ID_BYTES };
    const char *bytes = traceparent.bytes;
    bool is_valid = traceparent.size > END && bytes[START - 1] == '-' && bytes[END] == '-' &&
                    strspn(bytes + START, "0123456789abcdef") == PZ_TRACE_ID_BYTES &&
                    strspn(bytes + START, "0") < PZ_TRACE_ID_BYTES;
    return is_valid ? (struct pz_text){bytes + START, PZ_TRACE_ID_BYTES} : (struct pz_text){"", 0};
}

struct pz_text pz_printable_id(struct pz_text id, char copy[PZ_MAX_ID_BYTES])
{
    size_t size = id.size < PZ_MAX_ID_BYTES ? id.size : PZ_MAX_ID_BYTES;
    for (size_t at = 0; at < size; at++)
        copy[at] = id.bytes[at] >= ' ' && id.bytes[at] <= '~' ? id.bytes[at] : '?';
    return (struct pz_text){copy, size};
}
