/* Chooses and writes allocation samples. Most of this runs inside an allocator, which any code may
 * have called with any lock held. So it runs no code of the program's, and never waits for long. */
#include "record/timing/allocation_samples.h"

#include <errno.h>
#include <link.h>
#include <sys/auxv.h>

#include "allocations/tally.h"
#include "record/base/lock.h"
#include "record/base/records.h"
#include "record/buffer/chunk.h"
#include "record/meters/event_reader.h"
#include "record/meters/overhead.h"
#include "support/random.h"
#include "support/system.h"

enum {
    WINDOW_BYTES = 64 << 10,
    LARGE_BYTES = 2 * WINDOW_BYTES, /* No two points are so far apart, so this always covers one. */

    /* Each word of a sample adds so much to a debt, which time pays off. That holds the samples to
     * 64 KB a second, and so bounds the time that it takes to read their stacks. */
    DEBT_NS_PER_WORD = 125000,
    FREE_DEBT_NS = 1000000000, /* Beyond this, candidates are thinned out. */
    DOUBLING_NS = 64000000,    /* The threshold doubles with each such further debt. */
    FIRST_THRESHOLD = WINDOW_BYTES,
    MAX_DOUBLINGS = 32,
};

/* Every field is atomic. Threads may overwrite each other's debts, which only loosens the bound. */
static struct {
    pz_stack_reader *read_stack;
    int64_t allocations_paid_at_ns, collections_paid_at_ns;
} shared;

/* The calling thread's own. */
static _Thread_local struct {
    uint64_t recording;        /* the latest in which it was to take samples */
    uint64_t window_end_bytes; /* as a total of the tally's */
    uint64_t random;
} own;

void pz_private_set_stack_reader(pz_stack_reader *read_stack)
{
    pz_release(&shared.read_stack, read_stack);
}

/* `limit` must be a power of two. */
static uint64_t random_below(uint64_t limit)
{
    return pz_next_random(&own.random) >> (64 - __builtin_ctzll(limit));
}

/* The weight that a candidate must have to be sure of being kept, or 0 if any will do. */
static uint64_t threshold_for(int64_t debt_ns)
{
    if (debt_ns <= FREE_DEBT_NS)
        return 0;
    int64_t doublings = pz_min((debt_ns - FREE_DEBT_NS) / DOUBLING_NS, MAX_DOUBLINGS);
    return (uint64_t)FIRST_THRESHOLD << doublings;
}

/* Whether the thread takes samples now, and is not doing the recorder's own work. */
static bool can_write(const struct pz_thread *thread)
{
    const struct pz_thread_status *status = &thread->status;
    const struct pz_event_reader *reader = thread->fast.reader;
    if (!pz_is_writing(thread) || !reader || status->recording != own.recording)
        return false;
    bool is_recorder = pz_is_locking() || reader->in_overhead || thread->identity.original;
    bool leaves_out = status->warming_up || pz_load(&pz_generation) & PZ_GENERATION_PAUSED;
    return !is_recorder && !pz_load(&status->retired) && !status->dropping && !leaves_out;
}

/* As pz_chunk_make_room, but it gives up if the lock cannot be had. */
static bool make_room(struct pz_thread *thread, size_t words)
{
    if (thread->fast.cursor + words <= thread->fast.exit.cursor)
        return true;
    struct pz_overhead overhead = pz_overhead_begin(thread);
    bool has_room = false;
    if (pz_lock_unless_stuck()) {
        has_room = pz_chunk_reserve(thread, words);
        pz_unlock();
    }
    pz_overhead_end(thread, overhead);
    return has_room;
}

/* Writes a sample with the thread's stack, and returns its size in words. */
static size_t put_sample(struct pz_thread *thread, uint64_t arg, struct pz_allocation_record record)
{
    struct {
        struct pz_allocation_record record;
        uint32_t frames[PZ_MAX_SAMPLED_FRAMES];
    } payload;
    payload.record = record;
    pz_stack_reader *read_stack = pz_acquire(&shared.read_stack);
    size_t depth = read_stack ? read_stack(payload.frames) : 0;
    size_t bytes = sizeof record + depth * sizeof *payload.frames;
    size_t words = 1 + pz_words_for(bytes);
    if (make_room(thread, words)) {
        uint32_t head = pz_fault_ring_head(thread);
        pz_put_long(thread, PZ_ALLOCATION, arg, &payload, bytes);
        pz_discount_own_faults(thread, head);
    }
    return words;
}

/* Takes a candidate through the second step. `arg` is that of its record. */
static void offer(uint64_t arg, uint64_t size, uint64_t weight, int64_t *paid_at_ns)
{
    struct pz_thread *thread = pz_this_thread;
    if (!can_write(thread))
        return;
    int64_t now_ns = pz_system_monotonic_ns();
    int64_t debt_ns = pz_max(pz_load(paid_at_ns) - now_ns, 0);
    uint64_t threshold = threshold_for(debt_ns);
    if (weight < threshold) {
        if (random_below(threshold) >= weight)
            return;
        weight = threshold;
        arg &= ~PZ_EXACT_SAMPLE;
    }
    size_t words =
        put_sample(thread, arg, (struct pz_allocation_record){(uint64_t)now_ns, size, weight});
    pz_store(paid_at_ns, now_ns + debt_ns + (int64_t)words * DEBT_NS_PER_WORD);
}

/* Puts the tally's threshold at a point in the next window. */
static void begin_window(struct pz_tally *tally)
{
    tally->threshold_bytes = own.window_end_bytes + random_below(WINDOW_BYTES);
    own.window_end_bytes += WINDOW_BYTES;
}

/* The first step. Moves the threshold past the allocation, and returns that one's weight. */
static uint64_t weigh(struct pz_tally *tally, size_t bytes)
{
    if (bytes >= LARGE_BYTES) {
        tally->threshold_bytes += bytes;
        own.window_end_bytes += bytes;
        return bytes;
    }
    uint64_t weight = 0;
    for (; tally->totals.bytes > tally->threshold_bytes; weight += WINDOW_BYTES)
        begin_window(tally);
    return weight;
}

static void on_threshold(size_t bytes, enum pz_allocator_kind allocator)
{
    static const enum pz_sample_kind kinds[] = {[PZ_BY_PYTHON] = PZ_SAMPLE_OF_OBJECT,
                                                [PZ_BY_NUMPY] = PZ_SAMPLE_OF_ARRAY,
                                                [PZ_BY_MALLOC] = PZ_SAMPLE_OF_MALLOC};
    int saved_errno = errno;
    offer(pz_sample_arg(kinds[allocator], bytes >= LARGE_BYTES), bytes, weigh(pz_tally(), bytes),
          &shared.allocations_paid_at_ns);
    errno = saved_errno;
}

bool pz_private_samples_stacks(void)
{
    return pz_load(&shared.read_stack) && can_write(pz_this_thread);
}

void pz_private_sample_collection(enum pz_sample_kind kind, uint64_t duration_ns)
{
    bool was_paused = pz_tally_pause();
    offer(pz_sample_arg(kind, true), duration_ns, duration_ns, &shared.collections_paid_at_ns);
    pz_tally_resume(was_paused);
}

/* Tells the hooks where glibc's dynamic loader is. That of musl never resizes what it has made. */
static void note_loader(void)
{
#ifdef __GLIBC__
    uintptr_t base = getauxval(AT_BASE);
    const ElfW(Ehdr) *header = (const void *)base;
    for (size_t at = 0; header && at < header->e_phnum; at++) {
        const ElfW(Phdr) *segment = (const ElfW(Phdr) *)(base + header->e_phoff) + at;
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X) {
            pz_store(&pz_shared_tally.loader.start, base + segment->p_vaddr);
            pz_store(&pz_shared_tally.loader.bytes, segment->p_memsz);
        }
    }
#endif
}

void pz_allocation_samples_start(const struct pz_thread *thread)
{
    struct pz_tally *tally = pz_tally();
    note_loader();
    pz_release(&pz_shared_tally.on_threshold, on_threshold);
    own.recording = thread->status.recording;
    own.random = pz_system_ticks();
    own.window_end_bytes = tally->totals.bytes;
    begin_window(tally);
}
