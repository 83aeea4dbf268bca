/* Times batches of empty calls on a copy of the thread, and notes the cost of one call. */
#include "record/calls/calibration.h"

#include <inttypes.h>

#include "record/base/generation.h"
#include "record/base/lock.h"
#include "record/base/simulator_config.h"
#include "record/buffer/chunk.h"
#include "record/meters/event_reader.h"
#include "record/meters/overhead.h"
#include "record/meters/zone_cost.h"
#include "record/threads/attach.h"
#include "support/text.h"

enum {
    MIN_BATCHES = 2,
    MAX_BATCHES = 6,
    BUDGET_NS = 1000000, /* After this long, no batch is started beyond the minimum. */
    STACK_CALLS = 32,
};

/* The cost of one batch, by slot. The default counters are not measured, so the slot of the last of
 * them is free to hold the time, just before the named events. */
enum { TIME_SLOT = PZ_DEFAULT_EVENTS - 1 };
struct cost {
    uint64_t whole[PZ_MAX_EVENTS];
    uint64_t inside[PZ_MAX_EVENTS]; /* the part between each call's own two probes */
};

/* The copy of the thread's state, with a stack and a block of its own. It shares the original's
 * counters and event reader. */
struct scratch {
    struct pz_thread thread;
    struct pz_open_call stack[STACK_CALLS + 1];
    uint64_t block[PZ_BLOCK_WORDS];
};

/* Makes the copy, and has the calling thread use it until pz_thread_end_calibration. */
static void switch_to_copy(struct scratch *scratch, struct pz_thread *original, uint64_t context)
{
    struct pz_thread *copy = &scratch->thread;
    pz_lock();
    *copy = *original;
    pz_unlock();
    copy->identity.original = original;
    copy->status.retired = true; /* This keeps its block from ever reaching the file. */
    copy->fast.context = context;
    copy->stack.too_deep = 0;
    copy->stack.parked = (struct pz_vector){0};
    copy->stack.bottom = copy->fast.top = scratch->stack;
    copy->fast.stack_last = scratch->stack + STACK_CALLS;
    copy->buffer.flushed_at_ns = 0;
    copy->buffer.block.words = scratch->block;
    pz_chunk_set_cursor(copy, scratch->block);
    pz_enable_fast_path(copy, copy->status.generation);
    pz_this_thread = copy;
}

/* Adds the counts and durations that the batch wrote to the scratch block. */
static void add_up_records(const struct scratch *scratch, struct cost *cost)
{
    bool in_call = false;
    for (const uint64_t *at = scratch->block; at < scratch->thread.fast.cursor;
         at += pz_words_of(*at)) {
        unsigned kind = pz_kind_of(*at);
        if (kind == PZ_BEGIN) {
            in_call = true;
        } else if (kind == PZ_END) {
            cost->inside[TIME_SLOT] += pz_b_of(*at);
            in_call = false;
        } else if (kind == PZ_COUNTER) {
            /* The record's value has the slot in its low byte, and the increase above that. */
            unsigned slot = pz_wide_of(*at) % PZ_MAX_EVENTS;
            uint64_t increase = pz_wide_of(*at) >> 8;
            if (slot <= TIME_SLOT)
                continue;
            cost->whole[slot] += increase;
            if (in_call)
                cost->inside[slot] += increase;
        }
    }
}

/* Measures one batch. Returns false if `run` failed, or the recording changed meanwhile. */
static bool time_batch(struct scratch *scratch, pz_calibration_run *run, void *argument,
                       struct cost *cost)
{
    struct pz_thread *copy = &scratch->thread;
    copy->fast.cursor = scratch->block;
    if (copy->fast.reader) {
        pz_discard_own_events(copy->fast.reader);
        copy->fast.reader->pending = (struct pz_counts_so_far){0};
    }
    int64_t start_ns = pz_system_monotonic_ns();
    bool ran = run(argument);
    int64_t took_ns = pz_system_monotonic_ns() - start_ns;
    if (!ran || pz_this_thread != copy || pz_load(&pz_generation) != copy->status.generation)
        return false;

    *cost = (struct cost){0};
    if (copy->fast.reader) {
        pz_read_events(copy->fast.reader, false);
        memcpy(cost->whole, copy->fast.reader->pending.values, sizeof cost->whole);
    }
    cost->whole[TIME_SLOT] = (uint64_t)took_ns;
    add_up_records(scratch, cost);
    return true;
}

/* Finds the cost of the fastest of several batches. Returns false if any of them fails. */
static bool time_fastest_batch(struct scratch *scratch, pz_calibration_run *run, void *argument,
                               struct cost *fastest)
{
    int64_t deadline_ns = pz_system_monotonic_ns() + BUDGET_NS;
    fastest->whole[TIME_SLOT] = UINT64_MAX;
    for (int batch = 0; batch < MAX_BATCHES; batch++) {
        if (batch >= MIN_BATCHES && pz_system_monotonic_ns() >= deadline_ns)
            break;
        struct cost cost;
        if (!time_batch(scratch, run, argument, &cost))
            return false;
        if (cost.whole[TIME_SLOT] < fastest->whole[TIME_SLOT])
            *fastest = cost;
    }
    return true;
}

/* One call's share of a batch, rounded to the nearest. */
static uint64_t per_call(uint64_t batch)
{
    return (batch + PZ_CALIBRATION_CALLS / 2) / PZ_CALIBRATION_CALLS;
}

/* The mean cost of a batch in which one call in `one_in` has its events read. */
static uint64_t mix(uint64_t all_read, uint64_t none_read, uint64_t one_in)
{
    uint64_t reading = all_read > none_read ? all_read - none_read : 0;
    return none_read + reading / one_in;
}

/* Appends " whole/inside" to the note, for the time and then for each named event's slot. With
 * sampling, it times batches that read the events on every call and on none, and mixes the two. */
static bool measure(struct scratch *scratch, pz_calibration_run *run, void *argument,
                    char note[PZ_COST_NOTE_BYTES])
{
    struct pz_event_reader *reader = scratch->thread.fast.reader;
    struct cost all_read = {0}, none_read = {0};
    uint64_t one_in = reader ? UINT64_MAX / reader->sample_threshold : 1;
    if (reader)
        reader->sample_threshold = UINT64_MAX;
    if (!time_fastest_batch(scratch, run, argument, &all_read))
        return false;
    if (one_in > 1) {
        reader->sample_threshold = 0;
        if (!time_fastest_batch(scratch, run, argument, &none_read))
            return false;
    }
    /* The time is always given. The last slot, that of the preempted time, never is. */
    uint32_t slot_count = scratch->thread.counting.slot_count;
    for (uint32_t slot = TIME_SLOT; slot == TIME_SLOT || slot + 1 < slot_count; slot++)
        pz_append(note, PZ_COST_NOTE_BYTES, " %" PRIu64 "/%" PRIu64,
                  per_call(mix(all_read.whole[slot], none_read.whole[slot], one_in)),
                  per_call(all_read.inside[slot]));
    return true;
}

/* Measures on a copy of the thread, and afterwards puts back what that changed in the shared
 * reader. */
static bool measure_on_copy(struct scratch *scratch, struct pz_thread *thread, uint64_t context,
                            pz_calibration_run *run, void *argument, char note[PZ_COST_NOTE_BYTES])
{
    struct pz_event_reader *reader = thread->fast.reader;
    struct pz_counts_so_far pending = reader ? reader->pending : (struct pz_counts_so_far){0};
    uint64_t sample_threshold = reader ? reader->sample_threshold : 0;
    switch_to_copy(scratch, thread, context);
    bool measured = measure(scratch, run, argument, note);
    pz_thread_end_calibration();
    /* `run` may have stopped the recording or forked, either of which frees the reader. */
    if (reader && thread->fast.reader == reader) {
        reader->pending = pending;
        reader->sample_threshold = sample_threshold;
    }
    return measured;
}

static void calibrate(struct pz_thread *thread, uint64_t context, pz_calibration_run *run,
                      void *argument, enum pz_language language)
{
    /* In a simulator the times would mean nothing, and the calls would change what the caches
     * hold. */
    if (pz_simulator)
        return;
    char note[PZ_COST_NOTE_BYTES];
    pz_set_text(note, "cost=%s", language == PZ_LANGUAGE_C ? "c" : "python");
    struct pz_overhead overhead = pz_overhead_begin(thread);
    bool can_record = pz_is_writing(thread) && !thread->status.dropping;
    struct scratch *scratch = can_record ? calloc(1, sizeof *scratch) : NULL;
    if (scratch) {
        bool measured = measure_on_copy(scratch, thread, context, run, argument, note);
        pz_lock();
        if (measured && !thread->status.retired)
            pz_zone_cost_record(language, note);
        pz_unlock();
    }
    free(scratch);
    pz_overhead_end(thread, overhead);
}

static bool run_native_batch(void *unused)
{
    (void)unused;
    for (int call = 0; call < PZ_CALIBRATION_CALLS; call++) {
        pz_private_begin(PZ_OVERFLOW_ZONE, PZ_KEY_PAIRED, 0);
        pz_private_end(PZ_OVERFLOW_ZONE, PZ_KEY_PAIRED, 0);
    }
    return true;
}

void pz_calibrate_native(struct pz_thread *thread)
{
    calibrate(thread, 0, run_native_batch, NULL, PZ_LANGUAGE_C);
}

void pz_private_calibrate(uint64_t context, pz_calibration_run *run, void *argument)
{
    struct pz_thread *thread = pz_attach_thread();
    if (thread && !thread->identity.original)
        calibrate(thread, context, run, argument, PZ_LANGUAGE_PYTHON);
}
