#include "record/buffer/chunk.h"

#include <unistd.h>

#include "format/checksum.h"
#include "record/base/generation.h"
#include "record/buffer/attrs.h"
#include "record/buffer/history.h"
#include "record/meters/overhead.h"
#include "record/storage/definitions.h"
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
        .magic = PZ_BLOCK_MAGIC, .kind = PZ_BLOCK_EVENTS, .home = buffer->block};
    pz_release(&header->serial, ++last_serial);
}

static void point_at(struct pz_thread *thread, size_t used_words)
{
    uint64_t *words = thread->buffer.words;
    thread->unreplayed = thread->cursor = words + used_words;
    thread->enter.limit = words + PZ_BLOCK_WORDS - PZ_ENTRY_WORDS;
    thread->leave.limit = words + PZ_BLOCK_WORDS - PZ_PROBE_WORDS;
    thread->id_bias = pz_call_id(header_of(&thread->buffer)->serial, 0) - (uintptr_t)words / 8;
}

void pz_chunk_put_name(struct pz_thread *thread)
{
    pz_put_long(thread, PZ_THREAD_NAME, thread->name_size, thread->name, thread->name_size);
}

void pz_chunk_put_sources(struct pz_thread *thread)
{
    pz_put_long(thread, PZ_SOURCES, thread->slot_count, thread->sources, thread->slot_count);
}

static size_t preamble_words(const struct pz_thread *thread)
{
    size_t listed = pz_min((size_t)(thread->top - thread->stack), MAX_LISTED_CALLS);
    return 32 + PZ_MAX_EVENTS / 8 + PZ_TASK_WORDS + pz_words_for(sizeof thread->name) +
           pz_attrs_words() + listed * (1 + sizeof(struct pz_call_record) / 8);
}

/* All that is needed to read this chunk without the ones before it. */
static void put_preamble(struct pz_thread *thread)
{
    struct pz_chunk_record chunk = {(uint64_t)gettid(), thread->chunks++, thread->last_probe_ns, 0};
    for (const struct pz_open_call *call = thread->stack + 1; call <= thread->top; call++)
        chunk.depth += call->id != 0;
    pz_put_long(thread, PZ_CHUNK, thread->index, &chunk, sizeof chunk);

    size_t listed = 0;
    for (const struct pz_open_call *call = thread->stack + 1;
         call <= thread->top && listed < MAX_LISTED_CALLS; call++) {
        if (call->id) {
            struct pz_call_record record = {call->id, call->start_ns, call->steps};
            pz_put_long(thread, PZ_OPEN, call->zone, &record, sizeof record);
            listed++;
        }
    }
    pz_chunk_put_sources(thread);
    if (thread->cpu_record)
        pz_put(thread, thread->cpu_record);
    pz_chunk_put_name(thread);
    if (thread->task.id)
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
    thread->dropping = true;
    pz_enable_fast_path(thread, 0);
    pz_warn_of_failure();
    return false;
}

static bool start_again(struct pz_thread *thread)
{
    if (thread->retired || thread->dropping)
        return false;
    pz_definitions_flush();
    pz_history_catch_up();
    if (!pz_space_add_copy(thread->buffer.words, (size_t)(thread->cursor - thread->buffer.words))) {
        /* What room is left can still take the ends of the open calls. */
        header_of(&thread->buffer)->used = 0;
        return give_up(thread);
    }
    begin_block(&thread->buffer);
    point_at(thread, PZ_HEADER_WORDS);
    put_preamble(thread);
    if (pz_space_overrun() && pz_first_time_past(PZ_LIMIT_SIZE))
        pz_warn("the file has outgrown its size limit, which is too small for this many threads "
                "or zones; raise --max-size");
    flush(&thread->buffer);
    return true;
}

bool pz_chunk_reserve(struct pz_thread *thread, size_t words)
{
    return pz_is_writing(thread) &&
           (thread->cursor + words <= thread->leave.limit || start_again(thread));
}

bool pz_chunk_renew(struct pz_thread *thread)
{
    if (thread->dropping)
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
    if (!thread->retired)
        flush(&thread->buffer);
    pz_unlock();
    pz_overhead_end(thread, overhead);
}

void pz_chunk_start(struct pz_thread *thread)
{
    size_t used_words = PZ_HEADER_WORDS;
    if (spares.count &&
        thread->index != PZ_SHARED_THREAD) { /* readers find that by its first word */
        struct spare spare = pz_vector_at(&spares, struct spare, --spares.count);
        thread->buffer = spare.buffer;
        used_words = spare.used_words;
    } else if (pz_space_add_block(&thread->buffer)) {
        begin_block(&thread->buffer);
    } else {
        give_up(thread);
        return;
    }
    point_at(thread, used_words);
    if (thread->cursor + preamble_words(thread) <= thread->enter.limit)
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
        *spare = (struct spare){thread->buffer, (size_t)(thread->cursor - thread->buffer.words)};
        flush(&thread->buffer);
    } else {
        finish(&thread->buffer);
        pz_block_buffer_release(&thread->buffer);
    }
    thread->buffer.words = thread->cursor = thread->enter.limit = thread->leave.limit = NULL;
}

void pz_chunk_retire(const struct pz_thread *thread)
{
    if (thread->buffer.words)
        finish(&thread->buffer);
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
