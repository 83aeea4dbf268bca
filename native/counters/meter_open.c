/* Opens a meter: the plan's groups and rings, on each thread of the target. */

#include <dirent.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "counters/meter.h"

enum { MAX_ATTEMPTS = 8, NO_EVENT = PZ_MAX_NAMED_EVENTS };

/* What is being opened, and on which of the target's threads. */
struct job {
    struct pz_meter *meter;
    const struct pz_plan *plan;
    int event_set;
    pid_t tid;
};

/* The events of one group, by their indexes in the plan. */
struct group_events {
    size_t count;
    size_t events[PZ_MAX_NAMED_EVENTS];
    uint32_t time_slot;
};

static uint32_t slot_of(const struct job *job, size_t event)
{
    return job->plan->options.first_slot + (uint32_t)event;
}

static const struct pz_event *event_at(const struct job *job, size_t event)
{
    return &job->plan->events.items[event];
}

static bool are_core_events(const struct job *job, const struct group_events *wanted)
{
    return event_at(job, wanted->events[0])->family == PZ_FAMILY_CORE;
}

/* Sets a slot's source, or its error. A failure on one thread spoils the sum over all of them,
 * unless that thread has exited and so has nothing to add. */
static void note_outcome(const struct job *job, uint32_t slot, enum pz_source source, int error)
{
    struct pz_meter *meter = job->meter;
    bool thread_exited = error == ESRCH && meter->target.threads && job->tid != meter->target.pid;
    if (slot == PZ_NO_SLOT || thread_exited)
        return;
    if (error)
        meter->errors[slot] = meter->error = error;
    meter->sources[slot] = meter->errors[slot] ? PZ_SOURCE_MISSING : (uint8_t)source;
}

/* Returns 0 or an errno, as do the other functions here that add members. */
static int add_member(const struct job *job, struct pz_group *group, struct pz_encoding encoding,
                      enum pz_mode modes, uint32_t slot, bool leads)
{
    const struct pz_target *target = &job->meter->target;
    int error = pz_group_add(group, pz_attributes(&encoding, modes, target), slot, leads, job->tid,
                             target->cpu);
    if (!error && encoding.multiplier)
        group->end[-1].multiplier = encoding.multiplier;
    return error;
}

/* Adds a part whose count goes nowhere, for the sake of its running time. */
static int add_part_for_time(const struct job *job, struct pz_group *group,
                             struct pz_encoding encoding)
{
    return add_member(job, group, encoding, PZ_MODE_USER, PZ_NO_SLOT, true);
}

/* Returns the first of the events that has this top-down role on that PMU, or NO_EVENT. */
static size_t find_topdown(const struct job *job, const struct group_events *wanted, size_t pmu,
                           enum pz_topdown role)
{
    for (size_t at = 0; at < wanted->count; at++) {
        const struct pz_on_cores *cores = &job->plan->of[wanted->events[at]].cores;
        if (pz_counts_on(cores, pmu) &&
            pz_topdown_role(&cores->encodings[pmu], &job->plan->pmus.items[pmu]) == role)
            return wanted->events[at];
    }
    return NO_EVENT;
}

static int add_core_event(const struct job *job, struct pz_group *group, size_t event, size_t pmu,
                          bool leads, bool by_register)
{
    struct pz_encoding encoding = job->plan->of[event].cores.encodings[pmu];
    if (by_register)
        encoding.config[1] |= PZ_WANT_REGISTER;
    return add_member(job, group, encoding, event_at(job, event)->modes, slot_of(job, event),
                      leads);
}

/* Adds the part that counts on one kind of core. `slots` leads it if the user has named that, or a
 * metric that needs it. */
static int add_core_part(const struct job *job, struct pz_group *group,
                         const struct group_events *wanted, size_t pmu, bool by_register)
{
    const struct pz_plan *plan = job->plan;
    const struct pz_member *start_of_part = group->end;
    size_t slots = find_topdown(job, wanted, pmu, PZ_TOPDOWN_SLOTS);
    size_t metric = find_topdown(job, wanted, pmu, PZ_TOPDOWN_METRIC);
    int error = 0;
    if (slots != NO_EVENT)
        error = add_core_event(job, group, slots, pmu, true, by_register);
    else if (metric != NO_EVENT)
        error = add_member(job, group, pz_slots_on(&plan->pmus.items[pmu]),
                           event_at(job, metric)->modes, PZ_NO_SLOT, true);

    for (size_t at = 0; at < wanted->count && !error; at++) {
        size_t event = wanted->events[at];
        if (event != slots && pz_counts_on(&plan->of[event].cores, pmu))
            error =
                add_core_event(job, group, event, pmu, group->end == start_of_part, by_register);
    }
    if (error || group->end != start_of_part)
        return error;

    /* If the user wants no counts from these cores, the time on them is not lost. On one CPU, there
     * is no such time. */
    bool is_unwanted = event_at(job, wanted->events[0])->chosen_pmu && job->meter->target.cpu < 0;
    if (is_unwanted && pz_counts_on(&plan->cycles, pmu))
        return add_part_for_time(job, group, plan->cycles.encodings[pmu]);
    return 0;
}

/* Adds the one part of a group of software or device events. */
static int add_non_core_part(const struct job *job, struct pz_group *group,
                             const struct group_events *wanted)
{
    const struct pz_member *start_of_part = group->end;
    for (size_t at = 0; at < wanted->count; at++) {
        const struct pz_event *event = event_at(job, wanted->events[at]);
        uint32_t slot = slot_of(job, wanted->events[at]);
        bool leads = group->end == start_of_part;
        int error = add_member(job, group, event->encodings[0], event->modes, slot, leads);
        /* ENOSPC means one breakpoint too many. The rest of the group can still count. */
        if (error == ENOSPC)
            note_outcome(job, slot, PZ_SOURCE_MISSING, error);
        else if (error)
            return error;
    }
    return 0;
}

static int add_all_parts(const struct job *job, struct pz_group *group,
                         const struct group_events *wanted, bool by_register)
{
    /* There is room for each event and a leader on each kind of core, and for the timer part. */
    if (!pz_group_init(group, (wanted->count + 1) * PZ_MAX_CORE_PMUS + 1))
        return ENOMEM;
    const struct pz_target *target = &job->meter->target;
    group->time_slot = wanted->time_slot;
    group->reads_quickly = job->plan->reads_quickly;

    /* When a thread is counted on one CPU, its time on the others would look like time lost. A
     * software event never waits, so its running time is the thread's time on that CPU. */
    group->has_timer_part = wanted->time_slot != PZ_NO_SLOT && target->cpu >= 0 && target->pid >= 0;
    if (group->has_timer_part) {
        struct pz_encoding dummy = {PERF_TYPE_SOFTWARE, .config = {PERF_COUNT_SW_DUMMY}};
        int error = add_part_for_time(job, group, dummy);
        if (error)
            return error;
    }

    if (!are_core_events(job, wanted))
        return add_non_core_part(job, group, wanted);
    for (size_t pmu = 0; pmu < pz_kinds_of_core(&job->plan->pmus); pmu++) {
        int error = add_core_part(job, group, wanted, pmu, by_register);
        if (error)
            return error;
    }
    return 0;
}

/* Opens one group as the meter's next, and notes the outcome for each of its slots. */
static void open_group(const struct job *job, const struct group_events *wanted)
{
    if (!wanted->count)
        return;
    const struct pz_plan *plan = job->plan;
    struct pz_group *group = job->meter->groups_end;
    /* A multiplexed group waits for its counters, and so needs a system call anyway. */
    bool multiplexed = job->event_set == PZ_EVERY_EVENT_SET && plan->event_sets != 1;
    /* The register of a top-down metric holds fractions, which only the kernel turns into counts.
     */
    bool by_register = plan->by_register && !job->meter->target.threads && !multiplexed &&
                       are_core_events(job, wanted) &&
                       !plan->of[wanted->events[0]].cores.is_topdown;

    int error = add_all_parts(job, group, wanted, by_register);
    if (!error && by_register)
        pz_group_map(group);

    enum pz_source source = group->by_register ? PZ_SOURCE_REGISTER : PZ_SOURCE_PERF_READ;
    for (size_t at = 0; at < wanted->count; at++)
        note_outcome(job, slot_of(job, wanted->events[at]), source, error);
    if (wanted->time_slot != PZ_NO_SLOT)
        for (uint32_t at = 0; at < PZ_TIME_SLOTS_PER_GROUP; at++)
            note_outcome(job, wanted->time_slot + at, source, error);
    if (error || group->end == group->members)
        pz_group_close(group, false);
    else
        job->meter->groups_end++;
}

/* Whether an event is of that family, and is to be opened in one of this meter's groups. */
static bool is_wanted(const struct job *job, size_t event, enum pz_family family)
{
    if (job->plan->of[event].way != PZ_WAY_GROUP || event_at(job, event)->family != family)
        return false;
    int event_set = pz_event_set_of(job->plan, event);
    return event_set == job->event_set || event_set == PZ_EVERY_EVENT_SET ||
           job->event_set == PZ_EVERY_EVENT_SET;
}

static void open_hardware_groups(const struct job *job, enum pz_family family)
{
    const struct pz_plan *plan = job->plan;
    for (size_t group = 0; group < plan->group_count; group++) {
        struct group_events wanted = {.time_slot = plan->groups[group].time_slot};
        for (size_t at = 0; at < plan->events.count; at++)
            if (is_wanted(job, at, family) && plan->of[at].group == group)
                wanted.events[wanted.count++] = at;
        open_group(job, &wanted);
    }
}

int pz_try_as_one_group(const struct pz_plan *plan, const struct pz_target *target, int event_set)
{
    struct pz_meter meter = {.target = *target};
    struct job job = {.meter = &meter, .plan = plan, .event_set = event_set, .tid = target->pid};
    struct group_events wanted = {.time_slot = PZ_NO_SLOT};
    for (size_t at = 0; at < plan->events.count; at++)
        if (is_wanted(&job, at, PZ_FAMILY_CORE))
            wanted.events[wanted.count++] = at;
    if (!wanted.count)
        return 0;
    struct pz_group group;
    int error = add_all_parts(&job, &group, &wanted, false);
    pz_group_close(&group, false);
    return error;
}

/* Software events never wait, so those of all event sets can share a group and a system call. */
static void open_software_group(const struct job *job)
{
    struct group_events wanted = {.time_slot = PZ_NO_SLOT};
    for (size_t at = 0; at < job->plan->events.count; at++)
        if (is_wanted(job, at, PZ_FAMILY_SOFTWARE))
            wanted.events[wanted.count++] = at;
    open_group(job, &wanted);
}

/* Adds a ring of this thread's switches to the meter. Returns 0 or an errno. */
static int add_switch_ring(const struct job *job, bool with_migrations)
{
    struct pz_meter *meter = job->meter;
    struct pz_switches *switches = pz_vector_push(&meter->switches, struct pz_switches);
    if (!switches)
        return ENOMEM;
    int error = pz_switches_open(switches, job->tid, &meter->target, with_migrations);
    if (error)
        meter->switches.count--;
    return error;
}

/* Opens this thread's switch records, if any of the ungrouped events comes from those. */
static void open_switch_records(const struct job *job)
{
    struct pz_meter *meter = job->meter;
    bool needed = false;
    bool with_migrations = false;
    for (size_t at = 0; at < meter->ungrouped_count; at++) {
        if (!meter->ungrouped[at].from_usage)
            needed = true;
        if (meter->ungrouped[at].config == PERF_COUNT_SW_CPU_MIGRATIONS)
            with_migrations = true;
    }
    if (!needed)
        return;
    int error = add_switch_ring(job, with_migrations);
    for (size_t at = 0; at < meter->ungrouped_count; at++)
        if (!meter->ungrouped[at].from_usage)
            note_outcome(job, meter->ungrouped[at].slot, PZ_SOURCE_PERF_RING, error);
}

/* Lists the ungrouped events, and sets the source of each event that has nothing to open. */
static void list_ungrouped(const struct job *job)
{
    struct pz_meter *meter = job->meter;
    bool own_process = meter->target.threads && !meter->target.pid && meter->target.cpu < 0;
    for (size_t at = 0; at < job->plan->events.count; at++) {
        enum pz_way way = job->plan->of[at].way;
        uint8_t slot = (uint8_t)slot_of(job, at);
        const struct pz_event *event = event_at(job, at);
        if (way == PZ_WAY_DUMMY)
            meter->sources[slot] = PZ_SOURCE_DUMMY;
        if (way != PZ_WAY_USAGE && way != PZ_WAY_SWITCH_RECORDS)
            continue;
        /* Rings miss a process's new threads, which getrusage does not. */
        bool from_usage = way == PZ_WAY_USAGE || (own_process && pz_usage_can_count(event));
        meter->ungrouped[meter->ungrouped_count++] =
            (struct pz_ungrouped_event){slot, (uint8_t)event->encodings[0].config[0], from_usage};
        if (from_usage)
            meter->sources[slot] = PZ_SOURCE_RUSAGE;
    }
}

static void open_gauges(const struct job *job)
{
    struct pz_meter *meter = job->meter;
    for (size_t at = 0; at < job->plan->events.count; at++) {
        if (job->plan->of[at].way != PZ_WAY_GAUGE)
            continue;
        uint32_t slot = slot_of(job, at);
        enum pz_resource resource = event_at(job, at)->resource;
        enum pz_gauge gauge = pz_gauge_of(resource);
        int error = pz_resources_open(&meter->resources, gauge, &meter->target);
        if (error) {
            meter->errors[slot] = meter->error = error;
            continue;
        }
        meter->sources[slot] = (uint8_t)pz_source_of_gauge(gauge);
        meter->resource_events[meter->resource_event_count++] =
            (struct pz_resource_event){(uint8_t)slot, (uint8_t)resource};
    }
}

static void add_tid(struct pz_vector *tids, pid_t tid)
{
    pid_t *item = pz_vector_push(tids, pid_t);
    if (item)
        *item = tid;
}

static void add_threads_of_process(struct pz_vector *tids, pid_t pid)
{
    char path[64];
    snprintf(path, sizeof path, pid ? "/proc/%d/task" : "/proc/self/task", (int)pid);
    DIR *directory = opendir(path);
    if (!directory)
        return;
    for (struct dirent *entry = readdir(directory); entry; entry = readdir(directory))
        if (*entry->d_name != '.')
            add_tid(tids, atoi(entry->d_name));
    closedir(directory);
}

/* Makes `tids` the threads to open events on. It is left empty if /proc does not list them, as the
 * main thread's counts must not pass for those of the process. But a process that has yet to call
 * exec has one thread, and one that is gone is left for the kernel to refuse. */
static void list_threads(struct pz_vector *tids, const struct pz_target *target)
{
    tids->count = 0;
    if (target->threads)
        add_threads_of_process(tids, target->pid);
    if (tids->count)
        return;
    if (!target->threads || target->on_exec ||
        (target->pid && kill(target->pid, 0) && errno == ESRCH))
        add_tid(tids, target->pid);
}

/* Both lists are in the order that the threads started, so one pass through each is enough. */
static bool has_new_thread(const struct pz_vector *now, const struct pz_vector *before)
{
    size_t old = 0;
    for (size_t at = 0; at < now->count; at++) {
        while (old < before->count &&
               pz_vector_at(before, pid_t, old) != pz_vector_at(now, pid_t, at))
            old++;
        if (old == before->count)
            return true;
    }
    return false;
}

/* Gives this error to each event that has something to open. */
static void fail_all(const struct job *job, int error)
{
    for (size_t at = 0; at < job->plan->events.count; at++)
        if (job->plan->of[at].way == PZ_WAY_GROUP || job->plan->of[at].way == PZ_WAY_SWITCH_RECORDS)
            note_outcome(job, slot_of(job, at), PZ_SOURCE_MISSING, error);
}

static void open_on_threads(struct job *job, const struct pz_target *target,
                            const struct pz_vector *tids)
{
    struct pz_meter *meter = job->meter;
    *meter = (struct pz_meter){.target = *target, .opener = pthread_self()};
    list_ungrouped(job);
    open_gauges(job);
    meter->groups = calloc(tids->count * job->plan->group_count + 1, sizeof *meter->groups);
    meter->groups_end = meter->groups;
    if (!meter->groups || !tids->count) {
        fail_all(job, tids->count ? ENOMEM : PZ_THREADS_UNLISTED);
        return;
    }
    for (size_t at = 0; at < tids->count; at++) {
        job->tid = pz_vector_at(tids, pid_t, at);
        open_hardware_groups(job, PZ_FAMILY_CORE);
        open_hardware_groups(job, PZ_FAMILY_DEVICE);
        open_software_group(job);
        open_switch_records(job);
    }
}

/* A thread inherits the events of the one that starts it. If one starts while they are being
 * opened, nobody can tell whether it has them, and all must begin again. */
void pz_meter_open(struct pz_meter *meter, const struct pz_plan *plan,
                   const struct pz_target *target, int event_set)
{
    struct job job = {.meter = meter, .plan = plan, .event_set = event_set};
    struct pz_vector before = {0}, after = {0};
    for (int attempt = 1;; attempt++) {
        list_threads(&before, target);
        open_on_threads(&job, target, &before);
        list_threads(&after, target);
        if (!has_new_thread(&after, &before))
            break;
        if (attempt == MAX_ATTEMPTS) {
            fail_all(&job, EAGAIN);
            break;
        }
        pz_meter_close(meter, false);
    }
    pz_vector_free(&before);
    pz_vector_free(&after);
    if (!target->on_exec)
        pz_meter_enable(meter, true);
    /* This reading is thrown away, so that the next one counts from here. */
    pz_meter_add(meter, true, &(struct pz_counts_so_far){0});
}
