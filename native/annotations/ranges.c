/* Keeps each thread's pushed ranges. */
#include "annotations/ranges.h"

#include <perfzone.h>

enum { MAX_DEPTH = 256 };

static _Thread_local struct {
    size_t depth;
    pz_call calls[MAX_DEPTH];
} thread;

void pz_range_push(struct pz_name *domain, struct pz_name *name)
{
    (void)domain;
    if (!pz_load(&name->zone))
        pz_store(&name->zone, pz_private_zone(name->text, "", 0, PZ_ZONE_NATIVE));
    if (thread.depth < MAX_DEPTH)
        thread.calls[thread.depth] =
            pz_begin_site(&(pz_site){name->text.bytes, "", 0, pz_load(&name->zone), 0});
    thread.depth++;
}

void pz_range_pop(struct pz_name *domain)
{
    (void)domain;
    if (!thread.depth)
        pz_private_warn("a range was popped that had not been pushed on its thread");
    else if (--thread.depth < MAX_DEPTH)
        pz_end(thread.calls[thread.depth]);
}
