/* What the recorder keeps for each thread, and how records are written.
 *
 * A thread stores records in a block of its own, without the lock. The first word of a record is
 * stored last, so a crash or a live reader sees whole records only.
 */
#ifndef PZ_RECORD_THREAD_H
#define PZ_RECORD_THREAD_H

#include <string.h>

#include "record/base/clock.h"
#include "record/private.h"
#include "record/storage/file.h"
#include "support/vector.h"

/* Room kept at the end of a block. An edge that enters a call changes block sooner than one that
 * leaves, so the change seldom falls inside a call with no children. */
enum { PZ_PROBE_WORDS = PZ_MAX_EVENTS + 24, PZ_ENTRY_WORDS = 3 * PZ_PROBE_WORDS };

/* How long records may stay in a buffer while more are coming. */
enum { PZ_FLUSH_INTERVAL_NS = 100000000 };

struct pz_open_call {
    uint64_t key;
    uint64_t id; /* 0 for a call that is not recorded, and is here only to be matched */
    int64_t start_ns;
    uint32_t zone;
    uint32_t steps : 31;
    uint32_t counted : 1; /* the named events are read at its edges */
};

/* What an edge of either direction needs in order to skip the checkpoint. */
struct pz_fast_limits {
    uint64_t ticks;  /* since the clock's anchor */
    uint64_t *limit; /* for the cursor */
};

struct pz_thread {
    uint64_t fast_generation; /* pz_generation, if a begin needs no more than its record; else 0 */
    uint64_t context;
    uint64_t *cursor;
    struct pz_open_call *top, *stack_last;
    uint64_t id_bias; /* a call's id, less the word address of its record */
    int64_t last_probe_ns;
    struct pz_fast_limits enter, leave;
    struct pz_clock clock;
    struct pz_counters counters;
    struct pz_event_reader *reader; /* NULL with no named events to read */
    struct pz_group *registers;     /* its one group, if register_edge.h can read that */
    uint64_t registers_generation;  /* as fast_generation, for that way */
    uint64_t counting_generation;   /* and for any other */

    uint64_t generation;
    uint64_t recording; /* which of the process's recordings the rest belongs to, or 0 */
    bool retired;       /* that recording has stopped; under the lock */
    bool dropping;      /* the file is full */
    bool warming;       /* its calls are left out as warm-up */
    bool switched;      /* during a stall, since the last checkpoint */

    struct pz_open_call *stack; /* [0] is no call, so that there always is a top */
    size_t too_deep;            /* open calls that found no room on it */
    struct pz_vector parked;    /* pz_open_call: outlived the call they began in */

    struct pz_block_buffer buffer;
    const uint64_t *unreplayed; /* by the history of frames; under the lock */
    uint64_t index, chunks;
    uint64_t attrs_seen, cross_thread_ends_seen;
    uint64_t cpu_record;
    int64_t overhead_ns; /* not yet written */
    int64_t flushed_at_ns;

    uint32_t slot_count;
    uint8_t sources[PZ_MAX_EVENTS];
    clockid_t cpu_clock;
    int64_t cpu_before_ns; /* the least of its CPU time that can have come before the recording */
    struct pz_thread *original; /* in a rehearsal */

    struct pz_task task;
    bool named;
    size_t name_size;
    char name[PZ_MAX_THREAD_NAME_BYTES];

    struct pz_thread *next, **link;
};

/* Never NULL: a thread that has not used the recorder has a placeholder that records nothing. */
extern PZ_HIDDEN _Thread_local struct pz_thread *pz_this_thread;

/* Lets its edges take the quickest way that its events allow in that generation; with 0, in none.
 */
static inline void pz_enable_fast_path(struct pz_thread *thread, uint64_t generation)
{
    thread->fast_generation = thread->reader ? 0 : generation;
    thread->registers_generation = thread->registers ? generation : 0;
    thread->counting_generation = thread->reader ? generation : 0;
}

static inline void pz_thread_end_calibration(void)
{
    if (pz_this_thread->original)
        pz_this_thread = pz_this_thread->original;
}

/* Whether the thread has a block in the running recording, as far as it has heard. */
static inline bool pz_is_writing(const struct pz_thread *thread) { return thread->cursor; }

PZ_INLINE void pz_put(struct pz_thread *thread, uint64_t word)
{
    uint64_t *cursor = thread->cursor;
    pz_release(cursor, word);
    thread->cursor = cursor + 1;
}

/* Returns the new cursor. An increase of 0 is left out, by the same instructions as any other. One
 * too large for its record, after a day or so with no edge, becomes a gap. */
PZ_INLINE uint64_t *pz_put_count(uint64_t *cursor, uint32_t slot, uint64_t increase)
{
    uint64_t word = pz_counter(pz_counter_head(slot), increase), wanted = increase != 0;
    if (pz_unlikely(increase >> PZ_INCREASE_BITS))
        word = pz_short(PZ_GAP, slot, 0);
    pz_release(cursor, word & -wanted);
    return cursor + wanted;
}

/* Blocks start out zeroed, which pads the last word. */
PZ_INLINE void pz_put_long(struct pz_thread *thread, enum pz_kind kind, uint64_t arg,
                           const void *payload, size_t bytes)
{
    uint64_t *cursor = thread->cursor;
    size_t words = 1 + pz_words_for(bytes);
    memcpy(cursor + 1, payload, bytes);
    pz_release(cursor, pz_long(kind, words, arg));
    thread->cursor = cursor + words;
}

enum { PZ_TASK_WORDS = 1 + (sizeof(struct pz_task_record) + PZ_MAX_TASK_NAME_BYTES) / 8 };

static inline void pz_put_task(struct pz_thread *thread)
{
    pz_put_long(thread, PZ_TASK, thread->task.id, &thread->task.record,
                sizeof thread->task.record + thread->task.record.name_bytes);
}

static inline size_t pz_value_words(const struct pz_value *value)
{
    return 2 + (value->type == PZ_TEXT ? pz_words_for(value->bits) : 0);
}

/* Returns the new cursor. */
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
    thread->cursor = pz_write_value(thread->cursor, kind, value);
}

#endif
