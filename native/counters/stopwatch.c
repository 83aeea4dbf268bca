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
    self->open = self->running = self->shared = false;
}

/* Others may have reset a shared group's counts, so an increase since the last reading means
 * nothing. This makes the next reading give the kernel's counts as they stand. */
static void forget_readings(struct pz_stopwatch *self)
{
    struct pz_group *group = self->meter.groups;
    for (struct pz_member *member = group->members; member < group->end; member++) {
        member->total = 0;
        if (member->slot != PZ_NO_SLOT)
            self->counts.values[member->slot] = 0;
    }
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
    if (self->shared)
        pz_stopwatch_share(self);
}

int pz_stopwatch_share(struct pz_stopwatch *self)
{
    const struct pz_meter *meter = &self->meter;
    if (!self->running || self->fork_count != fork_count || meter->target.threads ||
        meter->groups_end - meter->groups != 1 || meter->groups->has_parts ||
        pz_meter_has_more_than_groups(meter))
        return -1;
    /* A register holds too few bits to give a count from 0. */
    meter->groups->by_register = false;
    self->shared = true;
    self->start_ns = pz_system_monotonic_ns();
    const struct pz_handle *leader = &meter->groups->members->handle;
    return pz_handle_restart_group(leader) ? leader->fd : -1;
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
        if (self->shared)
            forget_readings(self);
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

/* Says why the count is missing, if it is. */
static void find_problem(const struct pz_stopwatch *self, uint32_t slot,
                         struct pz_stopped_count *count)
{
    const struct pz_event *event = &self->plan->events.items[slot];
    bool has_gap = self->counts.gaps >> slot & 1;
    bool never_ran = count->lost_ns && !count->running_ns;
    if (*event->problem)
        strcpy(count->problem, event->problem);
    else if (!self->started)
        pz_set_text(count->problem, "counting has not been started");
    else if (count->source == PZ_SOURCE_MISSING || has_gap)
        pz_meter_explain(&self->meter_at_reading, event, slot, count->problem);
    else if (never_ran && pz_is_on_some_cores(self->plan, slot))
        pz_set_text(
            count->problem,
            "only some kinds of core count it, and it had no counter in this time; "
            "`perfzone events NAME` says which cores, and `taskset` keeps a program on them");
    else if (never_ran)
        pz_set_text(count->problem,
                    "multiplexed, and never given a counter in this time; name fewer events");
}

struct pz_stopped_count pz_stopwatch_count(const struct pz_stopwatch *self, uint32_t slot)
{
    struct pz_stopped_count count = {.value = -1, .source = self->meter_at_reading.sources[slot]};
    uint32_t time_slot = pz_time_slot_of(self->plan, slot);
    if (time_slot != PZ_NO_SLOT) {
        count.running_ns = self->counts.values[time_slot];
        count.lost_ns = self->counts.values[time_slot + 1];
    }
    find_problem(self, slot, &count);
    if (*count.problem)
        return count;

    uint64_t raw = count.source == PZ_SOURCE_DUMMY ? PZ_DUMMY_VALUE : self->counts.values[slot];
    count.value = (int64_t)raw;
    count.coverage = 1;
    if (count.lost_ns) {
        /* The event is taken to have gone on at the same rate while it waited for the PMU. */
        double uncounted = (double)raw * (double)count.lost_ns / (double)count.running_ns + 0.5;
        count.value += (int64_t)pz_min(uncounted, MAX_UNCOUNTED);
        count.coverage = (double)count.running_ns / (double)(count.running_ns + count.lost_ns);
    }
    return count;
}
