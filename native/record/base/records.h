/* Writes records at a thread's cursor. The caller makes sure that there is room.
 *
 * A thread stores records in a block of its own, without the lock. The first word of a record is
 * stored last, so a crash or a live reader sees whole records only.
 */
#ifndef PZ_RECORD_RECORDS_H
#define PZ_RECORD_RECORDS_H

#include <string.h>

#include "record/base/thread.h"

/* The room kept at the end of a block: PZ_PROBE_WORDS for an exit probe, and PZ_ENTRY_WORDS for an
 * entry probe. As an entry renews the block sooner than an exit does, the renewal seldom falls
 * inside a call that has no children. */
enum { PZ_PROBE_WORDS = PZ_MAX_EVENTS + 24, PZ_ENTRY_WORDS = 3 * PZ_PROBE_WORDS };

/* The longest record that pz_put_task writes, and a PZ_SAMPLED_TASK. */
enum {
    PZ_TASK_WORDS = 2 + (sizeof(struct pz_task_record) + PZ_MAX_TASK_NAME_BYTES) / 8 +
    PZ_MAX_PATH_LENGTH / 2
};

/* Writes a record of one word. */
PZ_INLINE void pz_put(struct pz_thread *thread, uint64_t word)
{
    uint64_t *cursor = thread->fast.cursor;
    pz_release(cursor, word);
    thread->fast.cursor = cursor + 1;
}

/* Writes by how much a slot's event has increased, and returns the new cursor. An increase that is
 * too large for its record, after a day or so with no probe, becomes a gap.
 *
 * An increase of 0 is left out. That is done without a branch, so that a probe runs the same number
 * of instructions whatever it has counted.
 */
PZ_INLINE uint64_t *pz_put_count(uint64_t *cursor, uint32_t slot, uint64_t increase)
{
    uint64_t word = pz_counter(pz_counter_head(slot), increase);
    uint64_t words = increase != 0;
    if (pz_unlikely(increase >> PZ_INCREASE_BITS))
        word = pz_short(PZ_GAP, slot, 0);
    pz_release(cursor, word & -words);
    return cursor + words;
}

/* Writes a record with a payload. Blocks start out zeroed, which pads its last word. */
PZ_INLINE void pz_put_long(struct pz_thread *thread, enum pz_kind kind, uint64_t arg,
                           const void *payload, size_t bytes)
{
    uint64_t *cursor = thread->fast.cursor;
    size_t words = 1 + pz_words_for(bytes);
    memcpy(cursor + 1, payload, bytes);
    pz_release(cursor, pz_long(kind, words, arg));
    thread->fast.cursor = cursor + words;
}

/* Writes the thread's present task. */
static inline void pz_put_task(struct pz_thread *thread)
{
    const struct pz_task *task = &thread->identity.task;
    size_t path_bytes = task->record.path_length * sizeof *task->path;
    uint64_t *cursor = thread->fast.cursor;
    uint64_t *name = cursor + 1 + pz_words_for(sizeof task->record);
    uint64_t *path = name + pz_words_for(task->record.name_bytes);
    uint64_t *end = path + pz_words_for(path_bytes);
    memcpy(cursor + 1, &task->record, sizeof task->record);
    memcpy(name, task->name, task->record.name_bytes);
    memcpy(path, task->path, path_bytes);
    pz_release(cursor, pz_long(PZ_TASK, (size_t)(end - cursor), task->id));
    thread->fast.cursor = end;
}

/* The size of the record that holds a tag, a count or an attribute. */
static inline size_t pz_value_words(const struct pz_value *value)
{
    return 2 + (value->type == PZ_TEXT ? pz_words_for(value->bits) : 0);
}

/* Writes such a record at `cursor`, which need not be in a block, and returns the new cursor. */
static inline uint64_t *pz_write_value(uint64_t *cursor, enum pz_kind kind,
                                       const struct pz_value *value)
{
    size_t words = pz_value_words(value);
    cursor[1] = value->bits;
    if (value->type == PZ_TEXT)
        memcpy(cursor + 2, value->text, value->bits);
    pz_release(cursor, pz_long(kind, words, pz_value_arg(value->key, value->type)));
    return cursor + words;
}

static inline void pz_put_value(struct pz_thread *thread, enum pz_kind kind,
                                const struct pz_value *value)
{
    thread->fast.cursor = pz_write_value(thread->fast.cursor, kind, value);
}

#endif
