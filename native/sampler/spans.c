/* Sorts, merges and searches spans of time. */
#include "sampler/spans.h"

bool pz_spans_add(struct pz_vector *spans, struct pz_span_record span)
{
    struct pz_span_record *place = pz_vector_push(spans, struct pz_span_record);
    if (!place)
        return false;
    *place = span;
    return true;
}

static int compare(const void *left, const void *right)
{
    const struct pz_span_record *a = left, *b = right;
    if (a->tid != b->tid)
        return pz_compare_numbers(a->tid, b->tid);
    return pz_compare_numbers(a->from_ns, b->from_ns);
}

void pz_spans_sort(struct pz_vector *spans)
{
    if (spans->count)
        qsort(spans->items, spans->count, sizeof(struct pz_span_record), compare);
}

size_t pz_spans_up_to(const struct pz_vector *spans, uint64_t tid, int64_t time_ns)
{
    struct pz_span_record wanted = {.from_ns = time_ns, .tid = tid};
    size_t low = 0, high = spans->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (compare(&pz_vector_at(spans, struct pz_span_record, middle), &wanted) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void pz_spans_merge(struct pz_vector *spans)
{
    pz_spans_sort(spans);
    struct pz_span_record *items = spans->items;
    size_t kept = 0;
    for (size_t at = 0; at < spans->count; at++) {
        struct pz_span_record *last = kept ? &items[kept - 1] : NULL;
        if (last && last->tid == items[at].tid && last->to_ns >= items[at].from_ns)
            last->to_ns = pz_max(last->to_ns, items[at].to_ns);
        else
            items[kept++] = items[at];
    }
    spans->count = kept;
}

/* The end of the thread's last span that begins by `time_ns`, or INT64_MIN. */
static int64_t end_of_last(const struct pz_vector *spans, uint64_t tid, int64_t time_ns)
{
    size_t count = pz_spans_up_to(spans, tid, time_ns);
    if (!count)
        return INT64_MIN;
    const struct pz_span_record *last = &pz_vector_at(spans, struct pz_span_record, count - 1);
    return last->tid == tid ? last->to_ns : INT64_MIN;
}

bool pz_spans_touch(const struct pz_vector *spans, struct pz_span_record span)
{
    return end_of_last(spans, span.tid, span.to_ns) >= span.from_ns;
}

bool pz_spans_contain(const struct pz_vector *spans, struct pz_span_record span)
{
    for (int64_t reached_ns = span.from_ns;;) {
        int64_t own_ns = end_of_last(spans, span.tid, reached_ns);
        int64_t shared_ns = end_of_last(spans, PZ_EVERY_THREAD, reached_ns);
        int64_t next_ns = pz_max(own_ns, shared_ns);
        if (next_ns >= span.to_ns)
            return true;
        if (next_ns <= reached_ns)
            return false;
        reached_ns = next_ns;
    }
}
