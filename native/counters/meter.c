/* Reads, stops and closes a meter, and explains what it could not count. */

#include "counters/meter.h"

#include <errno.h>
#include <stdio.h>

#include "counters/advice.h"
#include "support/system.h"

void pz_meter_enable(struct pz_meter *meter, bool enabled)
{
    for (struct pz_group *group = meter->groups; group < meter->groups_end; group++)
        pz_group_enable(group, enabled);
}

void pz_meter_close(struct pz_meter *meter, bool forked)
{
    for (struct pz_group *group = meter->groups; group < meter->groups_end; group++)
        pz_group_close(group, forked);
    for (size_t at = 0; at < meter->switches.count; at++)
        pz_switches_close(&pz_vector_at(&meter->switches, struct pz_switches, at), forked);
    pz_resources_close(&meter->resources);
    free(meter->groups);
    pz_vector_free(&meter->switches);
    *meter = (struct pz_meter){0};
}

/* Notes why a slot has missed something, and returns its bit. */
static uint64_t note_gap(struct pz_meter *meter, uint32_t slot, int error)
{
    if (slot == PZ_NO_SLOT)
        return 0;
    meter->errors[slot] = meter->error = error;
    return UINT64_C(1) << slot;
}

uint64_t pz_meter_gaps_of(struct pz_meter *meter, const struct pz_group *group)
{
    uint64_t gaps = note_gap(meter, group->time_slot, group->error);
    for (const struct pz_member *member = group->members; member < group->end; member++)
        gaps |= note_gap(meter, member->slot, group->error);
    return gaps;
}

static void add_group(struct pz_meter *meter, struct pz_group *group, bool entering,
                      struct pz_counts_so_far *counts)
{
    /* Only the thread that is being counted can read its registers. */
    bool may_use_registers = group->by_register && pthread_equal(meter->opener, pthread_self());
    bool read = may_use_registers ? pz_group_read(group, pz_system_monotonic_ns(), entering)
                                  : pz_group_read_by_call(group);
    if (!read) {
        counts->gaps |= pz_meter_gaps_of(meter, group);
        return;
    }
    for (struct pz_member *member = group->members; member < group->end; member++)
        if (member->slot != PZ_NO_SLOT)
            counts->values[member->slot] += pz_member_take(member) * member->multiplier;
    if (group->time_slot != PZ_NO_SLOT) {
        counts->values[group->time_slot] += group->ran_ns;
        counts->values[group->time_slot + 1] += group->lost_ns;
    }
}

static void add_from_switches(struct pz_meter *meter, struct pz_ungrouped_event event,
                              const struct pz_switch_counts *switches,
                              struct pz_counts_so_far *counts)
{
    bool is_migrations = event.config == PERF_COUNT_SW_CPU_MIGRATIONS;
    if (switches->has_new_threads)
        counts->gaps |= note_gap(meter, event.slot, PZ_NEW_THREADS);
    else if (is_migrations && switches->overrun)
        counts->gaps |= note_gap(meter, event.slot, PZ_TOO_MANY_SWITCHES);
    else
        counts->values[event.slot] += is_migrations ? switches->migrations : switches->switches;
}

/* getrusage can speak only for the calling thread or its whole process. */
static bool read_usage(const struct pz_meter *meter, uint64_t usage[PZ_USAGE_COUNTS])
{
    if (!meter->target.threads && !pthread_equal(meter->opener, pthread_self()))
        return false;
    return pz_usage_read(usage, meter->target.threads);
}

static void add_ungrouped(struct pz_meter *meter, struct pz_counts_so_far *counts)
{
    struct pz_switch_counts switches = {0};
    for (size_t at = 0; at < meter->switches.count; at++)
        pz_switches_add(&pz_vector_at(&meter->switches, struct pz_switches, at), &switches);

    /* Usage costs system calls, so it is read once, and only if an event needs it. */
    uint64_t usage[PZ_USAGE_COUNTS];
    bool tried_usage = false;
    bool has_usage = false;
    for (size_t at = 0; at < meter->ungrouped_count; at++) {
        struct pz_ungrouped_event event = meter->ungrouped[at];
        if (!event.from_usage) {
            add_from_switches(meter, event, &switches, counts);
            continue;
        }
        if (!tried_usage) {
            has_usage = read_usage(meter, usage);
            tried_usage = true;
        }
        if (has_usage)
            counts->values[event.slot] += usage[event.config] - meter->usage[event.config];
        else
            counts->gaps |= note_gap(meter, event.slot, PZ_OTHER_THREAD);
    }
    if (has_usage)
        memcpy(meter->usage, usage, sizeof usage);
}

static void add_resources(struct pz_meter *meter, struct pz_counts_so_far *counts)
{
    struct pz_resource_counts read;
    pz_resources_read(&meter->resources, &read);
    for (size_t at = 0; at < meter->resource_event_count; at++) {
        struct pz_resource_event event = meter->resource_events[at];
        int error = read.errors[pz_gauge_of(event.resource)];
        if (error)
            counts->gaps |= note_gap(meter, event.slot, error);
        else
            counts->values[event.slot] += read.increases[event.resource];
    }
}

/* The hardware groups are read nearest to what is being measured: last on entry, and first on exit.
 * So they do not count the reading of the other events. */
void pz_meter_add(struct pz_meter *meter, bool entering, struct pz_counts_so_far *counts)
{
    size_t count = (size_t)(meter->groups_end - meter->groups);
    if (meter->resource_event_count && entering)
        add_resources(meter, counts);
    if (meter->ungrouped_count && entering)
        add_ungrouped(meter, counts);
    for (size_t at = 0; at < count; at++)
        add_group(meter, meter->groups + (entering ? count - 1 - at : at), entering, counts);
    if (meter->ungrouped_count && !entering)
        add_ungrouped(meter, counts);
    if (meter->resource_event_count && !entering)
        add_resources(meter, counts);
}

void pz_meter_explain(const struct pz_meter *meter, const struct pz_event *event, uint32_t slot,
                      char problem[PZ_PROBLEM_BYTES])
{
    static const char *const causes[] = {
        [-PZ_TOO_MANY_SWITCHES] = "the thread switched too often between two readings",
        [-PZ_NEW_THREADS] = "the process started threads or children",
        [-PZ_OTHER_THREAD] = "it was stopped on another thread",
    };
    int error = meter->errors[slot];
    if (event->family == PZ_FAMILY_RESOURCE)
        pz_resources_explain(pz_gauge_of(event->resource), error, problem);
    else if (error == PZ_THREADS_UNLISTED)
        snprintf(problem, PZ_PROBLEM_BYTES, "/proc does not list the process's threads");
    else if (error < 0)
        snprintf(problem, PZ_PROBLEM_BYTES,
                 "%s, which only perf's kernel events can follow; "
                 "`sysctl kernel.perf_event_paranoid=1` allows those",
                 causes[-error]);
    else
        pz_advise(problem, error, event, &meter->target);
}
