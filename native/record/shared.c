#include "record/shared.h"

#include "record/chunk.h"
#include "record/definitions.h"

struct pz_thread pz_shared;

bool pz_shared_reserve(size_t words, int64_t now_ns)
{
    static struct pz_open_call no_call;
    if (!pz_shared.index) {
        pz_shared = (struct pz_thread){
            .index = PZ_SHARED_THREAD, .stack = &no_call, .top = &no_call, .last_probe_ns = now_ns};
        pz_chunk_start(&pz_shared);
    }
    if (!pz_chunk_reserve(&pz_shared, words + 1))
        return false;
    if (pz_file_is_buffered() && now_ns - pz_shared.flushed_at_ns > PZ_FLUSH_NS) {
        pz_definitions_flush();
        pz_file_flush(&pz_shared.area);
        pz_shared.flushed_at_ns = now_ns;
    }
    /* A snapshot must know how late its blocks go. */
    if (now_ns > pz_shared.last_probe_ns) {
        pz_put(&pz_shared, pz_wide(PZ_ADVANCE, (uint64_t)(now_ns - pz_shared.last_probe_ns)));
        pz_shared.last_probe_ns = now_ns;
    }
    return true;
}

void pz_shared_close(bool forked)
{
    if (!forked)
        pz_chunk_retire(&pz_shared);
    pz_area_release(&pz_shared.area);
    pz_shared = (struct pz_thread){0};
}
