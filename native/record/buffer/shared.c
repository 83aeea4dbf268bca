#include "record/buffer/shared.h"

#include "record/buffer/chunk.h"
#include "record/storage/definitions.h"

struct pz_thread pz_shared_thread;

bool pz_shared_reserve(size_t words, int64_t now_ns)
{
    static struct pz_open_call no_call;
    if (!pz_shared_thread.index) {
        pz_shared_thread = (struct pz_thread){
            .index = PZ_SHARED_THREAD, .stack = &no_call, .top = &no_call, .last_probe_ns = now_ns};
        pz_chunk_start(&pz_shared_thread);
    }
    if (!pz_chunk_reserve(&pz_shared_thread, words + 1))
        return false;
    if (pz_file_is_buffered() && now_ns - pz_shared_thread.flushed_at_ns > PZ_FLUSH_INTERVAL_NS) {
        pz_definitions_flush();
        pz_file_flush(&pz_shared_thread.buffer);
        pz_shared_thread.flushed_at_ns = now_ns;
    }
    /* A snapshot must know how late its blocks go. */
    if (now_ns > pz_shared_thread.last_probe_ns) {
        pz_put(&pz_shared_thread,
               pz_wide(PZ_ADVANCE, (uint64_t)(now_ns - pz_shared_thread.last_probe_ns)));
        pz_shared_thread.last_probe_ns = now_ns;
    }
    return true;
}

void pz_shared_close(bool forked)
{
    if (!forked)
        pz_chunk_retire(&pz_shared_thread);
    pz_block_buffer_release(&pz_shared_thread.buffer);
    pz_shared_thread = (struct pz_thread){0};
}
