/* Starts, stops and reads a stopwatch, and scales its multiplexed counts. */

#include "counters/stopwatch.h"

#include "support/portability.h"
#include "support/system.h"
#include "support/text.h"

/* This keeps a scaled count within an int64_t. */
#define MAX_UNCOUNTED 0x1p62

/* This goes up in the child of each fork. */
static uint64_t fork_count;

static void note_fork(void) { fork_count++; }
static void watch_for_forks(void) { pthread_atfork(NULL, NULL, note_fork); }

void pz_stopwatch_close(struct pz_stopwatch *self)
{
    if (self->open)
        pz_meter_close(&self->meter, self->fork_count != fork_count);
    self->open = self->running = false;
}

void pz_stopwatch_start(struct pz_stopwatch *self)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_for_forks);
    const struct pz_target *target = &self->plan->options.target;
    /* A meter is reused only by the thread that opened it, and only if it has had no error. One
     * for all of a process's threads is always opened afresh. */
    if (self->fork_count != fork_count || self->tid != pz_gettid() || target->threads ||
        self->meter.error)
        pz_stopwatch_close(self);
    if (self->open)
        pz_meter_enable(&self->meter, true);
    else
        pz_meter_open(&self->meter, self->plan, target, PZ_EVERY_EVENT_SET);
    self->open = self->running = self->started = true;
    self->tid = pz_gettid();
    self->fork_count = fork_count;
    self->counts = (struct pz_counts_so_far){0};
    /* Discard what has been counted up to here. */
    pz_meter_add(&self->meter, true, &(struct pz_counts_so_far){0});
    self->start_ns = pz_system_monotonic_ns();
}

void pz_stopwatch_catch_up(struct pz_stopwatch *self)
{
    /* A forked child's descriptors still count its parent. */
    if (self->running && self->fork_count != fork_count) {
        pz_stopwatch_close(self);
        self->started = false;
    }
    if (self->running) {
        self->elapsed_ns = pz_system_monotonic_ns() - self->start_ns;
        pz_meter_add(&self->meter, false, &self->counts);
        self->meter_at_reading = self->meter;
    }
}

void pz_stopwatch_stop(struct pz_stopwatch *self)
{
    pz_stopwatch_catch_up(self);
    if (self->running && self->plan->options.target.threads)
        pz_stopwatch_close(self);
    else if (self->running)
        pz_meter_enable(&self->meter, false);
    self->running = false;
}

struct pz_stopped_count pz_stopwatch_count(const struct pz_stopwatch *self, uint32_t slot)
{
    struct pz_stopped_count count = {.raw = self->counts.values[slot],
                                     .source = self->meter_at_reading.sources[slot]};
    uint32_t time_slot = pz_time_slot_of(self->plan, slot);
    if (time_slot != PZ_NO_SLOT) {
        count.running_ns = self->counts.values[time_slot];
        count.lost_ns = self->counts.values[time_slot + 1];
    }

    const struct pz_event *event = &self->plan->events.items[slot];
    bool has_gap = self->counts.gaps >> slot & 1;
    if (*event->problem)
        strcpy(count.problem, event->problem);
    else if (!self->started)
        pz_set_text(count.problem, "counting has not been started");
    else if (count.source == PZ_SOURCE_MISSING || has_gap)
        pz_meter_explain(&self->meter_at_reading, event, slot, count.problem);
    return count;
}

int64_t pz_stopped_value(const struct pz_stopped_count *count)
{
    if (*count->problem || (count->lost_ns && !count->running_ns))
        return -1;
    if (count->source == PZ_SOURCE_DUMMY)
        return PZ_DUMMY_VALUE;
    /* The event is taken to have gone on at the same rate while it waited for the PMU. */
    double lost_ratio = count->lost_ns ? (double)count->lost_ns / (double)count->running_ns : 0;
    double uncounted = (double)count->raw * lost_ratio + 0.5;
    return (int64_t)(count->raw + (uint64_t)pz_min(uncounted, MAX_UNCOUNTED));
}
