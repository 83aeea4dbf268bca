/* Takes the place of sampler/slow_calls.c, so that a test can say which calls are the slowest. */
#include "sampler/slow_calls.h"
#include "sampler/spans.h"

static struct pz_vector wanted;

void want_call(int64_t from_ns, int64_t to_ns, uint64_t tid)
{
    pz_spans_add(&wanted, (struct pz_span_record){from_ns, to_ns, tid});
}

void pz_find_slow_calls(pid_t pid, pid_t own_pid, const bool *is_cancelled, struct pz_vector *spans)
{
    (void)pid, (void)own_pid, (void)is_cancelled;
    for (size_t at = 0; at < wanted.count; at++)
        pz_spans_add(spans, pz_vector_at(&wanted, struct pz_span_record, at));
}
