/* Spans of time that may overlap, in order of their starts, and a search for where a call meets
 * them. */
#ifndef PZ_SORTED_SPANS_H
#define PZ_SORTED_SPANS_H

#include <stddef.h>
#include <stdint.h>

/* Each item of such an array begins with this. */
struct pz_sorted_span {
    uint64_t from_ns; /* the items are sorted by this */
    uint64_t to_ns;
    uint64_t max_to_ns; /* the latest `to_ns` of this item and those before it */
};

static inline uint64_t pz_max_to_ns_at(const void *items, size_t item_bytes, size_t at)
{
    const struct pz_sorted_span *span = (const void *)((const char *)items + at * item_bytes);
    return span->max_to_ns;
}

/* The index of the first item that ends after this time, or else the number of items. Successive
 * times are close together, so it starts from `hint`, and leaves its answer there. */
static inline size_t pz_first_span_after(const void *items, size_t item_bytes, size_t count,
                                         size_t *hint, uint64_t time_ns)
{
    size_t at = *hint;
    while (at && pz_max_to_ns_at(items, item_bytes, at - 1) > time_ns)
        at--;
    while (at < count && pz_max_to_ns_at(items, item_bytes, at) <= time_ns)
        at++;
    *hint = at;
    return at;
}

#endif
