/* The base type of perfzone's tracer for OpenTelemetry, which makes the spans of span.h. */
#ifndef PZ_TRACER_H
#define PZ_TRACER_H

#include <Python.h>
#include <stdbool.h>

/* Adds the types Tracer and Span. Returns false with an exception. */
bool pz_add_tracer_types(PyObject *module);

#endif
