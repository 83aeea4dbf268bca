/* The base type of perfzone's span for OpenTelemetry. It holds what every span does: finding its
 * parent, becoming the current span, taking attributes, and ending its call.
 *
 * What a span means is decided by a subclass, in integrations/otel. Only a plain span that nests in
 * the usual way, under a name that has been seen before, runs none of that Python code. _marks.pyi
 * describes the fields that the subclass sees, and the methods that it must define.
 */
#ifndef PZ_SPAN_H
#define PZ_SPAN_H

#include "python/marks/call_handle.h"

/* What a span needs of the tracer that made it. tracer.c has the type. */
typedef struct {
    PyObject_HEAD
    PyTypeObject *span_type;
    PyObject *current_context; /* OpenTelemetry's ContextVar, whose value is a dict */
    PyObject *span_key;        /* of the current span in that dict */
    PyObject *plain_zones;     /* a dict of zones by the name of the span */
    PyObject *plain_rules;     /* for the attributes of such spans */
    PyObject *api_globals;     /* a dict if the tracer gives way to the program's provider */
} pz_tracer;

/* The arguments of start_span() and start_as_current_span(). None stands for any default. */
struct pz_span_arguments {
    PyObject *name, *context, *kind, *attributes, *links, *start_time;
    bool records_exception, fails_on_exception;
    bool becomes_current; /* in a `with` */
    bool ends_on_exit;
};

/* The fields that hold objects are NULL, or else None, where they have no value. */
typedef struct {
    PyObject_HEAD
    pz_tracer *tracer;
    PyObject *name, *context, *kind, *links, *start_time;
    PyObject *attributes; /* as given until the span starts, and then a dict of its own */
    PyObject *parent;     /* until the span ends */
    PyObject *origin;     /* the nearest span around it that is not one of ours */
    PyObject *beneath;    /* the span that was the latest when this one became so */
    PyObject *handle;
    PyObject *rules;
    PyObject *failure; /* what its call is to end with */
    PyObject *token;   /* with which it stops being the current span */
    bool records_exception, fails_on_exception, becomes_current, ends_on_exit, has_started,
        has_ended;
} pz_span_object;

extern PyTypeObject pz_span_type;

/* Returns a span that has not started, or NULL with an exception. */
PyObject *pz_span_new(pz_tracer *tracer, const struct pz_span_arguments *arguments);

/* Each of these returns false with an exception. Call the second once, as the module loads. */
bool pz_span_start(PyObject *span);
bool pz_add_span_type(PyObject *module);

#endif
