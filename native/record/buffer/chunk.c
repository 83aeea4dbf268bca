#include "record/buffer/chunk.h"

#include <unistd.h>

#include "format/checksum.h"
#include "record/base/block_buffer.h"
#include "record/base/lock.h"
#include "record/buffer/attrs.h"
#include "record/buffer/history.h"
#include "record/buffer/records.h"
#include "record/meters/overhead.h"
#include "record/storage/definitions.h"
#include "record/storage/file.h"
#include "record/storage/space.h"
#include "record/storage/warnings.h"

/* A chunk lists no more open calls than this, so that deep recursion leaves room for records. */
enum { MAX_LISTED_CALLS = 256 };

struct spare {
    struct pz_block_buffer buffer;
    size_t used_words;
};

static struct pz_vector spares;

/* Never reset, so that no two calls of a process share an id. */
static uint64_t last_serial;

static struct pz_block_header *header_of(const struct pz_block_buffer *buffer)
{
    return (struct pz_block_header *)buffer->words;
}

static void begin_block(const struct pz_block_buffer *buffer)
{
    struct pz_block_header *header = header_of(buffer);
    size_t used_words = header->used;
    pz_store(&header->serial, 0);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    if (used_words)
        memset(buffer->words + PZ_HEADER_WORDS, 0, (used_words - PZ_HEADER_WORDS) * 8);
    *header = (struct pz_block_header){
        .magic = PZ_BLOCK_MAGIC, .kind = PZ_BLOCK_EVENTS, .home = buffer->number};
    pz_release(&header->serial, ++last_serial);
}

static void point_at(struct pz_thread *thread, size_t used_words)
{
    uint64_t *words = thread->buffer.block.words;
    thread->buffer.unreplayed = thread->fast.cursor = words + used_words;
    thread->fast.entry.cursor = words + PZ_BLOCK_WORDS - PZ_ENTRY_WORDS;
    thread->fast.exit.cursor = words + PZ_BLOCK_WORDS - PZ_PROBE_WORDS;
    thread->fast.id_bias =
        pz_call_id(header_of(&thread->buffer.block)->serial, 0) - (uintptr_t)words / 8;
}

void pz_chunk_put_name(struct pz_thread *thread)
{
    pz_put_long(thread, PZ_THREAD_NAME, thread->identity.name_size, thread->identity.name,
                thread->identity.name_size);
}

void pz_chunk_put_sources(struct pz_thread *thread)
{
    pz_put_long(thread, PZ_SOURCES, thread->counting.slot_count, thread->counting.sources,
                thread->counting.slot_count);
}

static size_t preamble_words(const struct pz_thread *thread)
{
    size_t listed = pz_min((size_t)(thread->fast.top - thread->stack.bottom), MAX_LISTED_CALLS);
    return 32 + PZ_MAX_EVENTS / 8 + PZ_TASK_WORDS + pz_words_for(sizeof thread->identity.name) +
           pz_attrs_words() + listed * (1 + sizeof(struct pz_call_record) / 8);
}

/* All that is needed to read this chunk without the ones before it. */
static void put_preamble(struct pz_thread *thread)
{
    struct pz_chunk_record chunk = {(uint64_t)gettid(), thread->buffer.chunk_count++,
                                    thread->fast.last_probe_ns, 0};
    for (const struct pz_open_call *call = thread->stack.bottom + 1; call <= thread->fast.top;
         call++)
        chunk.depth += call->id != 0;
    pz_put_long(thread, PZ_CHUNK, thread->identity.index, &chunk, sizeof chunk);

    size_t listed = 0;
    for (const struct pz_open_call *call = thread->stack.bottom + 1;
         call <= thread->fast.top && listed < MAX_LISTED_CALLS; call++) {
        if (call->id) {
            struct pz_call_record record = {call->id, call->start_ns, call->steps};
            pz_put_long(thread, PZ_OPEN, call->zone, &record, sizeof record);
            listed++;
        }
    }
    pz_chunk_put_sources(thread);
    if (thread->counting.cpu_record)
        pz_put(thread, thread->counting.cpu_record);
    pz_chunk_put_name(thread);
    if (thread->identity.task.id)
        pz_put_task(thread);
    pz_attrs_put(thread, false);
}

static void flush(const struct pz_block_buffer *buffer)
{
    pz_definitions_flush();
    pz_file_flush(buffer);
}

static bool give_up(struct pz_thread *thread)
{
    thread->status.dropping = true;
    pz_disable_fast_path(thread);
    pz_warn_of_failure();
    return false;
}

static bool start_again(struct pz_thread *thread)
{
    if (thread->status.retired || thread->status.dropping)
        return false;
    pz_definitions_flush();
    pz_history_catch_up();
    if (!pz_space_add_copy(thread->buffer.block.words,
                           (size_t)(thread->fast.cursor - thread->buffer.block.words))) {
        /* What room is left can still take the ends of the open calls. */
        header_of(&thread->buffer.block)->used = 0;
        return give_up(thread);
    }
    begin_block(&thread->buffer.block);
    point_at(thread, PZ_HEADER_WORDS);
    put_preamble(thread);
    if (pz_space_overrun() && pz_first_time_past(PZ_LIMIT_SIZE))
        pz_warn("the file has outgrown its size limit, which is too small for this many threads "
                "or zones; raise --max-size");
    flush(&thread->buffer.block);
    return true;
}

bool pz_chunk_reserve(struct pz_thread *thread, size_t words)
{
    return pz_is_writing(thread) &&
           (thread->fast.cursor + words <= thread->fast.exit.cursor || start_again(thread));
}

bool pz_chunk_renew(struct pz_thread *thread)
{
    if (thread->status.dropping)
        return false;
    struct pz_overhead overhead = pz_overhead_begin(thread);
    pz_lock();
    bool renewed = start_again(thread);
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

void pz_chunk_start(struct pz_thread *thread)
{
    size_t used_words = PZ_HEADER_WORDS;
    if (spares.count &&
        thread->identity.index != PZ_SHARED_THREAD) { /* readers find that by its first word */
        struct spare spare = pz_vector_at(&spares, struct spare, --spares.count);
        thread->buffer.block = spare.buffer;
        used_words = spare.used_words;
    } else if (pz_space_add_block(&thread->buffer.block)) {
        begin_block(&thread->buffer.block);
    } else {
        give_up(thread);
        return;
    }
    point_at(thread, used_words);
    if (thread->fast.cursor + preamble_words(thread) <= thread->fast.entry.cursor)
        put_preamble(thread);
    else if (!start_again(thread))
        pz_chunk_give_up_block(thread);
}

static void finish(const struct pz_block_buffer *buffer)
{
    size_t used_words = PZ_HEADER_WORDS;
    for (uint64_t word;
         used_words < PZ_BLOCK_WORDS && (word = pz_acquire(buffer->words + used_words));)
        used_words += pz_words_of(word);
    pz_seal(buffer->words, used_words, 0);
    flush(buffer);
    pz_system_blank(buffer->words, PZ_BLOCK_BYTES);
}

void pz_chunk_give_up_block(struct pz_thread *thread)
{
    if (!pz_is_writing(thread))
        return;
    pz_history_catch_up();
    struct spare *spare = pz_vector_push(&spares, struct spare);
    if (spare) {
        *spare = (struct spare){thread->buffer.block,
                                (size_t)(thread->fast.cursor - thread->buffer.block.words)};
        flush(&thread->buffer.block);
    } else {
        finish(&thread->buffer.block);
        pz_block_buffer_release(&thread->buffer.block);
    }
    thread->buffer.block.words = thread->fast.cursor = thread->fast.entry.cursor =
        thread->fast.exit.cursor = NULL;
}

void pz_chunk_retire(const struct pz_thread *thread)
{
    if (thread->buffer.block.words)
        finish(&thread->buffer.block);
}

void pz_chunk_release_spares(bool forked)
{
    for (size_t at = 0; at < spares.count; at++) {
        struct pz_block_buffer *buffer = &pz_vector_at(&spares, struct spare, at).buffer;
        if (!forked)
            finish(buffer);
        pz_block_buffer_release(buffer);
    }
    spares.count = 0;
}
