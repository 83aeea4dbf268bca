#include "counters/stopwatch.h"

#include <unistd.h>

#include "support/system.h"
#include "support/text.h"

static uint64_t forks;

static void note_fork(void) { forks++; }
static void watch_for_forks(void) { pthread_atfork(NULL, NULL, note_fork); }

void pz_stopwatch_close(struct pz_stopwatch *self)
{
    if (self->open)
        pz_meter_close(&self->meter, self->forks != forks);
    self->open = self->running = false;
}

void pz_stopwatch_start(struct pz_stopwatch *self)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_for_forks);
    const struct pz_target *target = &self->plan->options.target;
    if (self->forks != forks || self->tid != gettid() || target->threads || self->meter.error)
        pz_stopwatch_close(self);
    if (self->open)
        pz_meter_enable(&self->meter, true);
    else
        pz_meter_open(&self->meter, self->plan, target, PZ_EVERY_EVENT_SET);
    self->open = self->running = self->started = true;
    self->tid = gettid();
    self->forks = forks;
    self->counts = (struct pz_counts_so_far){0};
    pz_meter_add(&self->meter, true, &(struct pz_counts_so_far){0});
    self->start_ns = pz_system_monotonic_ns();
}

void pz_stopwatch_catch_up(struct pz_stopwatch *self)
{
    if (self->running && self->forks != forks) {
        pz_stopwatch_close(self);
        self->started = false;
    }
    if (self->running) {
        self->elapsed_ns = pz_system_monotonic_ns() - self->start_ns;
        pz_meter_add(&self->meter, false, &self->counts);
        self->ended = self->meter;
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
    const struct pz_event *event = &self->plan->events.items[slot];
    uint32_t time_slot = pz_time_slot_of(self->plan, slot);
    const uint64_t *times =
        time_slot == PZ_NO_SLOT ? (uint64_t[2]){0} : self->counts.values + time_slot;
    struct pz_stopped_count count = {self->counts.values[slot], times[0], times[1],
                                     self->ended.sources[slot], ""};
    strcpy(count.problem, event->problem);
    if (!*count.problem && !self->started)
        pz_set_text(count.problem, "counting has not been started");
    if (!*count.problem && (!count.source || self->counts.gaps >> slot & 1))
        pz_meter_explain(&self->ended, event, slot, count.problem);
    return count;
}

int64_t pz_stopped_value(const struct pz_stopped_count *count)
{
    if (*count->problem || (count->lost_ns && !count->running_ns))
        return -1;
    if (count->source == PZ_SOURCE_DUMMY)
        return PZ_DUMMY_VALUE;
    double more = count->lost_ns ? (double)count->lost_ns / (double)count->running_ns : 0;
    return (int64_t)(count->raw + (uint64_t)pz_min((double)count->raw * more + 0.5, 0x1p62));
}
