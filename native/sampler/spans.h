/* Sets of spans of time, each of one thread, in vectors of pz_span_record. Both ends are inside. */
#ifndef PZ_SAMPLER_SPANS_H
#define PZ_SAMPLER_SPANS_H

#include "format/samples.h"
#include "support/vector.h"

/* The tid of a span that is of every thread. */
enum { PZ_EVERY_THREAD = 0 };

/* Returns false if memory runs out. */
bool pz_spans_add(struct pz_vector *spans, struct pz_span_record span);

/* Sorts by thread and then by start. */
void pz_spans_sort(struct pz_vector *spans);

/* How many of the sorted spans are of a lower thread, or of this one and begin by `time_ns`. */
size_t pz_spans_up_to(const struct pz_vector *spans, uint64_t tid, int64_t time_ns);

/* Sorts the spans, and joins those of a thread that touch. The functions below need that. */
void pz_spans_merge(struct pz_vector *spans);

/* Whether some span of the same thread shares an instant with this one. */
bool pz_spans_touch(const struct pz_vector *spans, struct pz_span_record span);

/* Whether the spans of the same thread, and those of every thread, together contain this one. */
bool pz_spans_contain(const struct pz_vector *spans, struct pz_span_record span);

#endif
