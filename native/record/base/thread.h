/* What the recorder keeps for each thread, and the list of all threads.
 *
 * A thread reads and writes its own state without the lock. Other threads touch it only under the
 * lock: to stop the recording, to flush it, or to replay its block for the history of frames.
 */
#ifndef PZ_RECORD_THREAD_H
#define PZ_RECORD_THREAD_H

#include "record/base/block_buffer.h"
#include "record/base/clock.h"
#include "record/base/descriptor.h"
#include "record/base/generation.h"
#include "record/private.h"
#include "support/vector.h"

/* A call that has begun and not yet ended. */
struct pz_open_call {
    uint64_t key;
    uint64_t id; /* 0 if the call is not recorded, and is here only for its end to find */
    int64_t start_ns;
    uint32_t zone;
    uint32_t steps : 31;  /* how often it has been suspended */
    uint32_t counted : 1; /* whether its probes read the named events */
};

/* A probe may take the fast path only while it is below both of these. */
struct pz_fast_limits {
    uint64_t ticks; /* since the clock's anchor */
    uint64_t *cursor;
};

/* All that a probe touches on the fast path. The fields are in the order that keeps the commonest
 * ones in the fewest cache lines, and within reach of the shortest instructions.
 *
 * There are three fast paths: for time and the default counters alone, for one group of named
 * events in registers, and for any other named events. Each has a generation here. It equals
 * pz_generation while that path is open to the thread, so one comparison checks everything.
 */
struct pz_thread_fast {
    uint64_t timed_generation;
    uint64_t context;                /* the interpreter's execution context; see private.h */
    uint64_t *cursor;                /* where the next record goes; NULL without a block */
    struct pz_open_call *top;        /* the innermost open call */
    struct pz_open_call *stack_last; /* the last place on the stack */
    uint64_t id_bias;                /* a call's id, less the word address of its record */
    int64_t last_probe_ns;
    uint64_t quiet_ns; /* The fast path is only for a probe that comes this soon after the last. */
    struct pz_fast_limits entry, exit;
    struct pz_clock clock;
    struct pz_counters counters;    /* the default counters */
    struct pz_event_reader *reader; /* NULL if there are no named events to read */
    struct pz_group *registers;     /* the reader's only group, if register_probe.h can read it */
    uint64_t registers_generation;
    uint64_t counted_generation;
};

/* How the thread stands towards the recording. threads/attach.c keeps this up to date. */
struct pz_thread_status {
    uint64_t generation; /* the value of pz_generation that the thread last acted on */
    uint64_t recording;  /* the number of the recording that it has joined, or 0 */
    bool retired;        /* That recording has stopped. Any thread may set this, under the lock. */
    bool dropping;       /* The file is full, so new calls are dropped. */
    bool warming_up;     /* Its calls are left out, because of the option to skip the start. */
    bool sends_ranges;   /* The recording's calls also go to an NVTX tool. */

    /* While it is paused, the thread reads the real clock only so many ticks after it last did. */
    uint64_t paused_ticks, paused_from_ticks;
};

/* The open calls, which threads/stack.c manages. The top of the stack is in pz_thread_fast. */
struct pz_thread_stack {
    struct pz_open_call *bottom;     /* This first entry is no call, so there always is a top. */
    size_t too_deep;                 /* how many open calls found no room on the stack */
    struct pz_vector parked;         /* pz_open_call: those that outlived their parent */
    uint64_t cross_thread_ends_seen; /* how many of those posted the thread has looked at */
    size_t sent;                     /* how many of the calls are open in an NVTX tool */
};

/* The thread's block, which buffer/chunk.c manages. The cursor is in pz_thread_fast. */
struct pz_thread_buffer {
    struct pz_block_buffer block;
    const uint64_t *unreplayed; /* the first record that the history has not seen; under the lock */
    uint64_t chunk_count;       /* begun in this recording */
    uint64_t attrs_version;     /* of the attributes that it last wrote */
    int64_t flushed_at_ns;      /* 0 if the block is mapped, and so needs no flushing */
};

/* What the thread counts, and what the slow path (timing/probe.c) is still to write of that. */
struct pz_thread_counting {
    int64_t overhead_ns; /* the recorder's own time that is not yet written */
    bool switched;       /* There was a context switch during that time. */
    uint64_t cpu_record; /* the last PZ_CPU record written, or 0 */
    uint32_t slot_count;
    uint8_t sources[PZ_MAX_EVENTS]; /* the pz_source of each slot; see meters/events.h */
    clockid_t cpu_clock;
    int64_t cpu_before_ns; /* a lower bound on its CPU time before the recording started */
};

/* When a thread without perf rings reads its counters, which meters/polling.c decides. */
struct pz_thread_polling {
    bool at_every_probe;
    bool has_unplaced_switches;  /* The last span had some, whose time is not yet written. */
    int64_t due_ns;              /* when an entry probe must take the slow path, whatever else */
    int64_t longest_unpolled_ns; /* the longest interval in the open span, or 0 if none is open */
    uint64_t long_zones;         /* a pz_zone_bit for each zone whose next call may be long */
    int64_t budget_ns;
    int64_t grant_ns; /* what the budget is raised to after a switch that could have hidden */
    int64_t polled_at_ns;
    int64_t found_at_ns; /* when a poll last found a fault, or a switch that it could not place */
    size_t checked_word; /* where the cursor was when meters/write_back.c last looked */
};

/* What meters/cpu_wait.c knows of the time for which the thread has waited for a CPU. */
struct pz_thread_cpu_wait {
    int64_t run_delay_ns;           /* as last read; negative if the thread has none to read */
    int64_t late_ns;                /* how long after its probe's time that reading came */
    int64_t unread_ns;              /* the time off the CPU since then */
    struct pz_descriptor schedstat; /* a copy of the one that meters/run_delay.c has lent it */
};

/* Who the records are from. */
struct pz_thread_identity {
    uint64_t index;             /* the thread's number in the recording */
    struct pz_thread *original; /* If set, this state is a copy of that one, for calibration. */
    struct pz_task task;        /* that its new calls belong to */
    uint64_t sampled_task;      /* what stack samples know the running code as, or 0 */
    bool is_task_unwritten;     /* Those two have changed while the thread was paused. */
    bool named;                 /* The program has named it, or settled for the kernel's name. */
    size_t name_size;
    char name[PZ_MAX_THREAD_NAME_BYTES];
};

struct pz_thread {
    struct pz_thread_fast fast; /* This must come first. */
    struct pz_thread_status status;
    struct pz_thread_stack stack;
    struct pz_thread_buffer buffer;
    struct pz_thread_counting counting;
    struct pz_thread_polling polling;
    struct pz_thread_identity identity;
    struct pz_thread_cpu_wait cpu_wait;

    /* The list of all threads, under the lock. `link` is the pointer that points to this one. */
    struct pz_thread *next, **link;
};

/* Every thread that has no state of its own points to this one, so nothing may write to it. Its
 * stack has no room and its generations are 0, which keeps those threads off the fast path. */
extern PZ_HIDDEN struct pz_thread pz_placeholder_thread;

/* The calling thread's state, or the placeholder. It is never NULL. */
extern PZ_HIDDEN _Thread_local struct pz_thread *pz_this_thread;

/* Opens the fastest path that the thread's events allow, for as long as `generation` lasts. */
static inline void pz_enable_fast_path(struct pz_thread *thread, uint64_t generation)
{
    thread->fast.timed_generation = thread->fast.reader ? 0 : generation;
    thread->fast.registers_generation = thread->fast.registers ? generation : 0;
    thread->fast.counted_generation = thread->fast.reader ? generation : 0;
}

/* Sends all of the thread's probes down the slow path. No recording has the generation 0. */
static inline void pz_disable_fast_path(struct pz_thread *thread)
{
    pz_enable_fast_path(thread, 0);
}

/* Sends the thread's next probe down the slow path, which then renews the limits. */
PZ_INLINE void pz_force_slow_path(struct pz_thread *thread)
{
    thread->fast.entry.ticks = thread->fast.exit.ticks = 0;
    thread->polling.due_ns = 0;
}

/* A number that changes whenever the thread takes a page fault. */
PZ_INLINE uint32_t pz_fault_ring_head(const struct pz_thread *thread)
{
    return pz_load(thread->fast.counters.watched[PZ_RING_FAULTS]);
}

/* Whether the thread has a block in the running recording, as far as it knows. */
static inline bool pz_is_writing(const struct pz_thread *thread) { return thread->fast.cursor; }

/* Whether the recording is paused, as far as the thread knows. */
static inline bool pz_is_paused(const struct pz_thread *thread)
{
    return thread->status.generation & PZ_GENERATION_PAUSED;
}

/* One past the last word of the thread's block. */
static inline uint64_t *pz_block_end(const struct pz_thread *thread)
{
    return thread->buffer.block.words + PZ_BLOCK_WORDS;
}

/* The id of a call whose record is at that address in the thread's block. */
PZ_INLINE uint64_t pz_call_id_at(const struct pz_thread *thread, const uint64_t *record)
{
    return thread->fast.id_bias + (uintptr_t)record / sizeof *record;
}

/* How many calls are on the thread's stack. */
static inline size_t pz_stack_depth(const struct pz_thread *thread)
{
    return (size_t)(thread->fast.top - thread->stack.bottom);
}

/* If the calling thread is running on a copy of its state, this goes back to the original. */
static inline void pz_thread_end_calibration(void)
{
    if (pz_this_thread->identity.original)
        pz_this_thread = pz_this_thread->identity.original;
}

/* ---- The rest need the lock. ---- */

/* The state through which the chunks that belong to no thread are written; see buffer/shared.h. It
 * is not in the list. */
struct pz_thread *pz_shared_thread(void);

/* The start of the list, or NULL if that is empty. */
struct pz_thread *pz_threads_first(void);
void pz_threads_add(struct pz_thread *thread);
void pz_threads_remove(struct pz_thread *thread);

/* Calls `visit` for each thread that has a block in the running recording, and then for the shared
 * thread if that has one. */
void pz_threads_visit(void (*visit)(struct pz_thread *));

#endif
