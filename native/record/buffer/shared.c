/* Manages the block of the shared chunks as if it were a thread's. */
#include "record/buffer/shared.h"

#include "record/base/records.h"
#include "record/base/thread.h"
#include "record/buffer/chunk.h"
#include "record/storage/definitions.h"
#include "record/storage/file.h"

/* Sets the shared thread up, with an empty stack, when its first record comes. */
static void start_shared(struct pz_thread *shared, int64_t now_ns)
{
    static struct pz_open_call no_call;
    *shared = (struct pz_thread){
        .fast = {.top = &no_call, .last_probe_ns = now_ns},
        .stack = {.bottom = &no_call},
        .identity = {.index = PZ_SHARED_THREAD},
    };
    pz_chunk_start(shared);
}

bool pz_shared_reserve(size_t words, int64_t now_ns)
{
    struct pz_thread *shared = pz_shared_thread();
    if (shared->identity.index != PZ_SHARED_THREAD)
        start_shared(shared, now_ns);
    if (!pz_chunk_reserve(shared, words + 1))
        return false;
    if (pz_file_is_buffered() && now_ns - shared->buffer.flushed_at_ns > PZ_FLUSH_INTERVAL_NS) {
        pz_definitions_flush();
        pz_file_flush(&shared->buffer.block);
        shared->buffer.flushed_at_ns = now_ns;
    }
    /* The extra word advances the time, because a snapshot must know how late its blocks go. */
    if (now_ns > shared->fast.last_probe_ns) {
        pz_put(shared, pz_wide(PZ_ADVANCE, (uint64_t)(now_ns - shared->fast.last_probe_ns)));
        shared->fast.last_probe_ns = now_ns;
    }
    return true;
}

void pz_shared_close(bool forked)
{
    struct pz_thread *shared = pz_shared_thread();
    if (!forked)
        pz_chunk_retire(shared);
    pz_block_buffer_release(&shared->buffer.block);
    *shared = (struct pz_thread){0};
}
