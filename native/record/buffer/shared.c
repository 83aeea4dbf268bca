#include "record/buffer/shared.h"

#include "record/base/thread.h"
#include "record/buffer/chunk.h"
#include "record/buffer/records.h"
#include "record/storage/definitions.h"
#include "record/storage/file.h"

bool pz_shared_reserve(size_t words, int64_t now_ns)
{
    static struct pz_open_call no_call;
    if (!pz_shared_thread()->identity.index) {
        *pz_shared_thread() = (struct pz_thread){.identity.index = PZ_SHARED_THREAD,
                                                 .stack.bottom = &no_call,
                                                 .fast.top = &no_call,
                                                 .fast.last_probe_ns = now_ns};
        pz_chunk_start(pz_shared_thread());
    }
    if (!pz_chunk_reserve(pz_shared_thread(), words + 1))
        return false;
    if (pz_file_is_buffered() &&
        now_ns - pz_shared_thread()->buffer.flushed_at_ns > PZ_FLUSH_INTERVAL_NS) {
        pz_definitions_flush();
        pz_file_flush(&pz_shared_thread()->buffer.block);
        pz_shared_thread()->buffer.flushed_at_ns = now_ns;
    }
    /* A snapshot must know how late its blocks go. */
    if (now_ns > pz_shared_thread()->fast.last_probe_ns) {
        pz_put(pz_shared_thread(),
               pz_wide(PZ_ADVANCE, (uint64_t)(now_ns - pz_shared_thread()->fast.last_probe_ns)));
        pz_shared_thread()->fast.last_probe_ns = now_ns;
    }
    return true;
}

void pz_shared_close(bool forked)
{
    if (!forked)
        pz_chunk_retire(pz_shared_thread());
    pz_block_buffer_release(&pz_shared_thread()->buffer.block);
    *pz_shared_thread() = (struct pz_thread){0};
}
