/* Gives threads their blocks, and copies each full one to the file. See chunk.h. */
#include "record/buffer/chunk.h"

#include "format/checksum.h"
#include "record/base/block_buffer.h"
#include "record/base/lock.h"
#include "record/base/records.h"
#include "record/buffer/attrs.h"
#include "record/buffer/history.h"
#include "record/meters/overhead.h"
#include "record/storage/definitions.h"
#include "record/storage/file.h"
#include "record/storage/space.h"
#include "record/storage/warnings.h"
#include "support/portability.h"

enum {
    /* A chunk lists no more open calls than this, so that deep recursion leaves room for
     * records. */
    MAX_LISTED_CALLS = 256,
    /* This is ample for the preamble's records of fixed size, and the first words of the others. */
    FIXED_PREAMBLE_WORDS = 32,
};

/* A block that its thread has left, with room for another's chunks. */
struct spare {
    struct pz_block_buffer block;
    size_t used_words;
};

/* Guarded by the lock. */
static struct {
    struct pz_vector spares;
    uint64_t last_serial; /* It is never reset, so that no two calls of a process share an id. */
} blocks;

static struct pz_block_header *header_of(const struct pz_block_buffer *block)
{
    return (struct pz_block_header *)block->words;
}

static size_t used_words_of(const struct pz_thread *thread)
{
    return (size_t)(thread->fast.cursor - thread->buffer.block.words);
}

/* Empties a block and gives it a new serial. The serial is 0 meanwhile, so that a reader skips the
 * block if the process is killed half way. */
static void reset_block(const struct pz_block_buffer *block)
{
    struct pz_block_header *header = header_of(block);
    size_t used_words = header->used;
    pz_store(&header->serial, 0);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    if (used_words)
        memset(block->words + PZ_HEADER_WORDS, 0,
               (used_words - PZ_HEADER_WORDS) * sizeof(uint64_t));
    *header = (struct pz_block_header){
        .magic = PZ_BLOCK_MAGIC, .kind = PZ_BLOCK_EVENTS, .home = block->number};
    blocks.last_serial++;
    pz_release(&header->serial, blocks.last_serial);
}

void pz_chunk_set_cursor(struct pz_thread *thread, uint64_t *cursor)
{
    thread->fast.cursor = cursor;
    thread->fast.entry.cursor = pz_block_end(thread) - PZ_ENTRY_WORDS;
    thread->fast.exit.cursor = pz_block_end(thread) - PZ_PROBE_WORDS;
}

/* Has the thread write to its block from that word on. */
static void start_writing_at(struct pz_thread *thread, size_t used_words)
{
    const struct pz_block_buffer *block = &thread->buffer.block;
    pz_chunk_set_cursor(thread, block->words + used_words);
    thread->buffer.unreplayed = thread->fast.cursor;
    thread->fast.id_bias =
        pz_call_id(header_of(block)->serial, 0) - (uintptr_t)block->words / sizeof(uint64_t);
}

void pz_chunk_put_name(struct pz_thread *thread)
{
    size_t size = thread->identity.name_size;
    pz_put_long(thread, PZ_THREAD_NAME, size, thread->identity.name, size);
}

void pz_chunk_put_sources(struct pz_thread *thread)
{
    uint32_t count = thread->counting.slot_count;
    pz_put_long(thread, PZ_SOURCES, count, thread->counting.sources, count);
}

/* An upper bound on what put_preamble writes. */
static size_t preamble_words(const struct pz_thread *thread)
{
    size_t listed_calls = pz_min(pz_stack_depth(thread), MAX_LISTED_CALLS);
    size_t call_words = 1 + pz_words_for(sizeof(struct pz_call_record));
    return FIXED_PREAMBLE_WORDS + pz_words_for(sizeof thread->counting.sources) + PZ_TASK_WORDS +
           pz_words_for(sizeof thread->identity.name) + pz_attrs_words() +
           listed_calls * call_words;
}

static uint64_t count_recorded_open_calls(const struct pz_thread *thread)
{
    uint64_t count = 0;
    for (const struct pz_open_call *call = thread->stack.bottom + 1; call <= thread->fast.top;
         call++)
        if (call->id)
            count++;
    return count;
}

/* Lists the recorded calls that are open, outermost first. */
static void put_open_calls(struct pz_thread *thread)
{
    size_t listed = 0;
    for (const struct pz_open_call *call = thread->stack.bottom + 1;
         call <= thread->fast.top && listed < MAX_LISTED_CALLS; call++) {
        if (call->id) {
            struct pz_call_record record = {call->id, call->start_ns, call->steps};
            pz_put_long(thread, PZ_OPEN, call->zone, &record, sizeof record);
            listed++;
        }
    }
}

/* Begins a chunk with all that is needed to read it without the ones before it. */
static void put_preamble(struct pz_thread *thread)
{
    struct pz_chunk_record chunk = {
        .tid = (uint64_t)pz_gettid(),
        .sequence = thread->buffer.chunk_count,
        .time_ns = thread->fast.last_probe_ns,
        .depth = count_recorded_open_calls(thread),
    };
    thread->buffer.chunk_count++;
    pz_put_long(thread, PZ_CHUNK, thread->identity.index, &chunk, sizeof chunk);
    put_open_calls(thread);
    pz_chunk_put_sources(thread);
    if (thread->counting.cpu_record)
        pz_put(thread, thread->counting.cpu_record);
    pz_chunk_put_name(thread);
    if (thread->identity.task.id)
        pz_put_task(thread);
    if (thread->identity.sampled_task)
        pz_put(thread, pz_sampled_task_record(thread->identity.sampled_task));
    pz_attrs_put_all(thread);
}

/* The definitions go first, because the block's records refer to them. */
static void flush(const struct pz_block_buffer *block)
{
    pz_definitions_flush();
    pz_file_flush(block);
}

/* The file can take no more, so the thread drops its calls from now on. */
static void start_dropping(struct pz_thread *thread)
{
    thread->status.dropping = true;
    pz_disable_fast_path(thread);
    pz_warn_of_failure();
}

/* Copies the thread's block to the file, empties it, and begins a new chunk. */
static bool restart_block(struct pz_thread *thread)
{
    struct pz_block_buffer *block = &thread->buffer.block;
    if (thread->status.retired || thread->status.dropping)
        return false;
    pz_definitions_flush();
    pz_history_catch_up();
    if (!pz_space_add_copy(block->words, used_words_of(thread))) {
        /* This undoes the seal. What room is left can still take the ends of the open calls. */
        header_of(block)->used = 0;
        start_dropping(thread);
        return false;
    }
    reset_block(block);
    start_writing_at(thread, PZ_HEADER_WORDS);
    put_preamble(thread);
    if (pz_space_overrun() && pz_first_time_past(PZ_LIMIT_SIZE))
        pz_warn("the file has outgrown its size limit, which is too small for this many threads "
                "or zones; raise --max-size");
    flush(block);
    return true;
}

bool pz_chunk_reserve(struct pz_thread *thread, size_t words)
{
    if (!pz_is_writing(thread))
        return false;
    if (thread->fast.cursor + words <= thread->fast.exit.cursor)
        return true;
    return restart_block(thread);
}

bool pz_chunk_renew(struct pz_thread *thread)
{
    if (thread->status.dropping)
        return false;
    struct pz_overhead overhead = pz_overhead_begin(thread);
    pz_lock();
    bool renewed = restart_block(thread);
    pz_unlock();
    pz_overhead_end(thread, overhead);
    return renewed;
}

void pz_chunk_flush(struct pz_thread *thread)
{
    struct pz_overhead overhead = pz_overhead_begin(thread);
    pz_lock();
    if (!thread->status.retired)
        flush(&thread->buffer.block);
    pz_unlock();
    pz_overhead_end(thread, overhead);
}

void pz_chunk_put_unwritten_task(struct pz_thread *thread)
{
    if (!thread->identity.is_task_unwritten || !pz_chunk_make_room(thread, PZ_TASK_WORDS))
        return;
    thread->identity.is_task_unwritten = false;
    uint32_t head = pz_fault_ring_head(thread);
    pz_put_task(thread);
    pz_put(thread, pz_sampled_task_record(thread->identity.sampled_task));
    pz_discount_own_faults(thread, head);
}

/* Gives the thread a spare block if there is one, or else a new one. The shared thread always gets
 * a new one, because readers know its blocks by their first record. */
static bool take_block(struct pz_thread *thread)
{
    if (blocks.spares.count && thread->identity.index != PZ_SHARED_THREAD) {
        blocks.spares.count--;
        struct spare spare = pz_vector_at(&blocks.spares, struct spare, blocks.spares.count);
        thread->buffer.block = spare.block;
        start_writing_at(thread, spare.used_words);
        return true;
    }
    if (!pz_space_add_block(&thread->buffer.block))
        return false;
    reset_block(&thread->buffer.block);
    start_writing_at(thread, PZ_HEADER_WORDS);
    return true;
}

void pz_chunk_start(struct pz_thread *thread)
{
    if (!take_block(thread)) {
        start_dropping(thread);
        return;
    }
    if (thread->fast.cursor + preamble_words(thread) <= thread->fast.entry.cursor)
        put_preamble(thread);
    else if (!restart_block(thread))
        pz_chunk_give_up_block(thread);
}

/* Finds the end of a block's whole records without the cursor, which is its own thread's. */
static size_t count_used_words(const struct pz_block_buffer *block)
{
    size_t used_words = PZ_HEADER_WORDS;
    while (used_words < PZ_BLOCK_WORDS) {
        uint64_t word = pz_acquire(block->words + used_words);
        if (!word)
            break;
        used_words += pz_words_of(word);
    }
    return used_words;
}

/* Seals a block where it stands, and puts blank memory at its address. So whatever its thread still
 * stores there does no harm, and nobody has to wait for that thread. */
static void finish_block(const struct pz_block_buffer *block)
{
    pz_seal(block->words, count_used_words(block), 0);
    flush(block);
    pz_system_replace_mapping(block->words, PZ_BLOCK_BYTES);
}

void pz_chunk_give_up_block(struct pz_thread *thread)
{
    struct pz_block_buffer *block = &thread->buffer.block;
    if (!pz_is_writing(thread))
        return;
    pz_history_catch_up();
    struct spare *spare = pz_vector_push(&blocks.spares, struct spare);
    if (spare) {
        *spare = (struct spare){*block, used_words_of(thread)};
        flush(block);
    } else {
        finish_block(block);
        pz_block_buffer_release(block);
    }
    block->words = NULL;
    thread->fast.cursor = thread->fast.entry.cursor = thread->fast.exit.cursor = NULL;
}

void pz_chunk_retire(const struct pz_thread *thread)
{
    if (thread->buffer.block.words)
        finish_block(&thread->buffer.block);
}

bool pz_chunk_visit_blocks(bool (*visit)(void *context, const uint64_t *words, size_t used_words),
                           void *context)
{
    for (const struct pz_thread *thread = pz_threads_first(); thread; thread = thread->next) {
        const struct pz_block_buffer *block = &thread->buffer.block;
        if (block->words && !thread->status.retired &&
            !visit(context, block->words, count_used_words(block)))
            return false;
    }
    for (size_t at = 0; at < blocks.spares.count; at++) {
        const struct spare *spare = &pz_vector_at(&blocks.spares, struct spare, at);
        if (!visit(context, spare->block.words, spare->used_words))
            return false;
    }
    const struct pz_block_buffer *shared = &pz_shared_thread()->buffer.block;
    return !shared->words || visit(context, shared->words, count_used_words(shared));
}

void pz_chunk_release_spares(bool forked)
{
    for (size_t at = 0; at < blocks.spares.count; at++) {
        struct pz_block_buffer *block = &pz_vector_at(&blocks.spares, struct spare, at).block;
        if (!forked)
            finish_block(block);
        pz_block_buffer_release(block);
    }
    blocks.spares.count = 0;
}
