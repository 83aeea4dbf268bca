#include "record/calls/calibration.h"

#include <inttypes.h>

#include "record/base/generation.h"
#include "record/base/lock.h"
#include "record/base/simulator_config.h"
#include "record/buffer/records.h"
#include "record/meters/event_reader.h"
#include "record/meters/overhead.h"
#include "record/meters/zone_cost.h"
#include "record/threads/attach.h"
#include "support/text.h"

enum { FEWEST_BATCHES = 2, MOST_BATCHES = 6, BUDGET_NS = 1000000, STACK_CALLS = 32 };

/* Of a batch: the time, and then each named event in its slot. */
enum { TIME = PZ_DEFAULT_EVENTS - 1 };
struct cost {
    uint64_t whole[PZ_MAX_EVENTS];
    uint64_t inside[PZ_MAX_EVENTS]; /* the part between the calls' own edges */
};

struct stage {
    struct pz_thread understudy;
    struct pz_open_call stack[STACK_CALLS + 1];
    uint64_t block[PZ_BLOCK_WORDS];
};

static void take_the_stage(struct stage *stage, struct pz_thread *real, uint64_t context)
{
    struct pz_thread *copy = &stage->understudy;
    pz_lock();
    *copy = *real;
    pz_unlock();
    copy->identity.original = real;
    copy->status.retired = true;
    copy->fast.context = context;
    copy->buffer.flushed_at_ns = 0;
    copy->stack.too_deep = 0;
    copy->stack.parked = (struct pz_vector){0};
    copy->stack.bottom = copy->fast.top = stage->stack;
    copy->fast.stack_last = stage->stack + STACK_CALLS;
    copy->buffer.block.words = copy->fast.cursor = stage->block;
    copy->fast.entry.cursor = stage->block + PZ_BLOCK_WORDS - PZ_ENTRY_WORDS;
    copy->fast.exit.cursor = stage->block + PZ_BLOCK_WORDS - PZ_PROBE_WORDS;
    pz_enable_fast_path(copy, copy->status.generation);
    pz_this_thread = copy;
}

static void add_up_records(const struct stage *stage, struct cost *cost)
{
    bool inside = false;
    for (const uint64_t *at = stage->block; at < stage->understudy.fast.cursor;
         at += pz_words_of(*at)) {
        unsigned kind = pz_kind_of(*at), slot = pz_wide_of(*at) % PZ_MAX_EVENTS;
        if (kind == PZ_COUNTER && slot > TIME) {
            cost->whole[slot] += pz_wide_of(*at) >> 8;
            cost->inside[slot] += inside * (pz_wide_of(*at) >> 8);
        }
        cost->inside[TIME] += kind == PZ_END ? pz_b_of(*at) : 0;
        inside = kind == PZ_BEGIN || (inside && kind != PZ_END);
    }
}

/* The fastest batch. False if `run` failed, or the recording changed meanwhile. */
static bool time_batches(struct stage *stage, pz_calibration_run *run, void *argument,
                         struct cost *best)
{
    struct pz_thread *copy = &stage->understudy;
    int64_t deadline_ns = pz_system_monotonic_ns() + BUDGET_NS;
    best->whole[TIME] = UINT64_MAX;
    for (int batch = 0;
         batch < MOST_BATCHES && (batch < FEWEST_BATCHES || pz_system_monotonic_ns() < deadline_ns);
         batch++) {
        copy->fast.cursor = stage->block;
        if (copy->fast.reader) {
            pz_discard_own_events(copy->fast.reader);
            copy->fast.reader->pending = (struct pz_counts_so_far){0};
        }
        int64_t start_ns = pz_system_monotonic_ns();
        bool ran = run(argument);
        int64_t took_ns = pz_system_monotonic_ns() - start_ns;
        if (!ran || pz_this_thread != copy || pz_load(&pz_generation) != copy->status.generation)
            return false;
        struct cost cost = {0};
        if (copy->fast.reader) {
            pz_read_events(copy->fast.reader, false);
            memcpy(cost.whole, copy->fast.reader->pending.values, sizeof cost.whole);
        }
        cost.whole[TIME] = (uint64_t)took_ns;
        add_up_records(stage, &cost);
        if (cost.whole[TIME] < best->whole[TIME])
            *best = cost;
    }
    return true;
}

static uint64_t per_call(uint64_t read, uint64_t unread, uint64_t one_in)
{
    uint64_t batch = unread + (read > unread ? read - unread : 0) / one_in;
    return (batch + PZ_CALIBRATION_CALLS / 2) / PZ_CALIBRATION_CALLS;
}

/* With sampling, batches that read every call and none are timed, and then mixed. */
static bool perform(struct stage *stage, pz_calibration_run *run, void *argument,
                    char note[PZ_COST_NOTE_BYTES])
{
    struct pz_event_reader *reader = stage->understudy.fast.reader;
    struct cost read = {0}, unread = {0};
    uint64_t one_in = reader ? UINT64_MAX / reader->sample_threshold : 1;
    if (reader)
        reader->sample_threshold = UINT64_MAX;
    if (!time_batches(stage, run, argument, &read))
        return false;
    if (one_in > 1) {
        reader->sample_threshold = 0;
        if (!time_batches(stage, run, argument, &unread))
            return false;
    }
    for (uint32_t slot = TIME; slot == TIME || slot + 1 < stage->understudy.counting.slot_count;
         slot++)
        pz_append(note, PZ_COST_NOTE_BYTES, " %" PRIu64 "/%" PRIu64,
                  per_call(read.whole[slot], unread.whole[slot], one_in),
                  per_call(read.inside[slot], 0, 1));
    return true;
}

static void calibrate(struct pz_thread *thread, uint64_t context, pz_calibration_run *run,
                      void *argument, enum pz_language language)
{
    if (pz_simulator) /* its times mean nothing there, and would steer what the caches hold */
        return;
    char note[PZ_COST_NOTE_BYTES];
    pz_set_text(note, "cost=%s", language == PZ_LANGUAGE_C ? "c" : "python");
    struct pz_overhead overhead = pz_overhead_begin(thread);
    struct stage *stage =
        pz_is_writing(thread) && !thread->status.dropping ? calloc(1, sizeof *stage) : NULL;
    if (stage) {
        struct pz_event_reader *reader = thread->fast.reader;
        struct pz_counts_so_far pending = reader ? reader->pending : (struct pz_counts_so_far){0};
        uint64_t threshold = reader ? reader->sample_threshold : 0;
        take_the_stage(stage, thread, context);
        bool measured = perform(stage, run, argument, note);
        pz_thread_end_calibration();
        if (reader && thread->fast.reader == reader) {
            reader->pending = pending;
            reader->sample_threshold = threshold;
        }
        pz_lock();
        if (measured && !thread->status.retired)
            pz_zone_cost_record(language, note);
        pz_unlock();
    }
    free(stage);
    pz_overhead_end(thread, overhead);
}

static bool run_native(void *unused)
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
    calibrate(thread, 0, run_native, NULL, PZ_LANGUAGE_C);
}

void pz_private_calibrate(uint64_t context, pz_calibration_run *run, void *argument)
{
    struct pz_thread *thread = pz_attach_thread();
    if (thread && !thread->identity.original)
        calibrate(thread, context, run, argument, PZ_LANGUAGE_PYTHON);
}
