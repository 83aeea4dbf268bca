/* Opens a meter: the plan's groups and rings, on each thread of the target. */

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "counters/meter.h"

enum { TRIES = 8 };

struct job {
    struct pz_meter *meter;
    const struct pz_plan *plan;
    int turn;
    pid_t tid;
};

/* The events of one group. */
struct chosen {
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

/* One thread's failure spoils the sum over all. A thread that has gone has nothing to add. */
static void conclude(const struct job *job, uint32_t slot, enum pz_source source, int error)
{
    struct pz_meter *meter = job->meter;
    if (slot == PZ_NO_SLOT ||
        (error == ESRCH && meter->target.threads && job->tid != meter->target.pid))
        return;
    if (error)
        meter->errors[slot] = meter->error = error;
    meter->sources[slot] = meter->errors[slot] ? PZ_SOURCE_MISSING : (uint8_t)source;
}

static int add(const struct job *job, struct pz_group *group, struct pz_encoding encoding,
               enum pz_mode modes, uint32_t slot, bool leads)
{
    const struct pz_target *target = &job->meter->target;
    return pz_group_add(group, pz_attributes(&encoding, modes, target), slot, leads, job->tid,
                        target->cpu);
}

static int add_core_part(const struct job *job, struct pz_group *group, const struct chosen *chosen,
                         size_t pmu, bool by_register)
{
    const struct pz_pmus *pmus = &job->plan->pmus;
    struct pz_encoding encoding;
    int error = 0;
    for (size_t at = 0; at < chosen->count && !error; at++) {
        const struct pz_event *event = event_at(job, chosen->events[at]);
        if (pz_encoding_on(event, pmus, pmu, &encoding)) {
            encoding.config[1] |= by_register ? PZ_WANT_REGISTER : 0;
            error = add(job, group, encoding, event->modes, slot_of(job, chosen->events[at]), !at);
        } else if (event->chosen_pmu && !at) {
            /* Only to learn the time on these cores, which is not lost. */
            encoding = (struct pz_encoding){PERF_TYPE_HARDWARE,
                                            .config = {(uint64_t)pmus->items[pmu].type << 32}};
            error = add(job, group, encoding, PZ_MODE_USER, PZ_NO_SLOT, true);
        }
    }
    return error;
}

static int fill(const struct job *job, struct pz_group *group, const struct chosen *chosen,
                bool by_register)
{
    const struct pz_target *target = &job->meter->target;
    int error = 0;
    group->time_slot = chosen->time_slot;
    group->reads_quickly = job->plan->reads_quickly;
    /* Else time on other CPUs would look like time lost. */
    if ((group->has_witness =
             chosen->time_slot != PZ_NO_SLOT && target->cpu >= 0 && target->pid >= 0))
        error = add(job, group,
                    (struct pz_encoding){PERF_TYPE_SOFTWARE, .config = {PERF_COUNT_SW_DUMMY}},
                    PZ_MODE_USER, PZ_NO_SLOT, true);
    if (event_at(job, chosen->events[0])->family == PZ_FAMILY_CORE) {
        for (size_t pmu = 0; pmu < pz_max(job->plan->pmus.count, 1) && !error; pmu++)
            error = add_core_part(job, group, chosen, pmu, by_register);
        return error;
    }
    for (size_t at = 0; at < chosen->count && !error; at++) {
        const struct pz_event *event = event_at(job, chosen->events[at]);
        uint32_t slot = slot_of(job, chosen->events[at]);
        error = add(job, group, event->encodings[0], event->modes, slot,
                    group->end == group->members + group->has_witness);
        if (error == ENOSPC) { /* a breakpoint too many */
            conclude(job, slot, PZ_SOURCE_MISSING, error);
            error = 0;
        }
    }
    return error;
}

static void open_group(const struct job *job, const struct chosen *chosen)
{
    if (!chosen->count)
        return;
    const struct pz_plan *plan = job->plan;
    struct pz_group *group = job->meter->groups_end;
    /* A group that waits for a counter needs a system call anyway. */
    bool by_register = plan->by_register && !job->meter->target.threads &&
                       (job->turn != PZ_EVERY_EVENT_SET || plan->event_sets == 1) &&
                       event_at(job, chosen->events[0])->family == PZ_FAMILY_CORE;
    int error = pz_group_init(group, chosen->count * PZ_MAX_CORE_PMUS + 1)
                    ? fill(job, group, chosen, by_register)
                    : ENOMEM;
    if (!error && by_register)
        pz_group_map(group);

    enum pz_source source = group->by_register ? PZ_SOURCE_REGISTER : PZ_SOURCE_PERF_READ;
    for (size_t at = 0; at < chosen->count; at++)
        conclude(job, slot_of(job, chosen->events[at]), source, error);
    for (uint32_t at = 0; at < 2 && chosen->time_slot != PZ_NO_SLOT; at++)
        conclude(job, chosen->time_slot + at, source, error);
    if (error || group->end == group->members)
        pz_group_close(group, false);
    else
        job->meter->groups_end++;
}

static bool is_in_turn(const struct job *job, size_t event)
{
    int turn = pz_event_set_of(job->plan, event);
    return turn == job->turn || turn == PZ_EVERY_EVENT_SET || job->turn == PZ_EVERY_EVENT_SET;
}

/* Software events never wait, so those of all turns can share a group and a system call. */
static void open_groups(const struct job *job, enum pz_family family)
{
    const struct pz_plan *plan = job->plan;
    bool as_one = family == PZ_FAMILY_SOFTWARE;
    for (size_t group = 0; group < (as_one ? 1 : plan->group_count); group++) {
        struct chosen chosen = {.time_slot = as_one ? PZ_NO_SLOT : plan->groups[group].time_slot};
        for (size_t at = 0; at < plan->events.count; at++)
            if (plan->of[at].way == PZ_WAY_GROUP && event_at(job, at)->family == family &&
                is_in_turn(job, at) && (as_one || plan->of[at].group == group))
                chosen.events[chosen.count++] = at;
        open_group(job, &chosen);
    }
}

static void open_switches(const struct job *job)
{
    struct pz_meter *meter = job->meter;
    bool wanted = false, with_migrations = false;
    for (size_t at = 0; at < meter->loose_count; at++) {
        wanted |= !meter->loose[at].from_usage;
        with_migrations |= meter->loose[at].config == PERF_COUNT_SW_CPU_MIGRATIONS;
    }
    if (!wanted)
        return;
    struct pz_switches *switches = pz_vector_push(&meter->switches, struct pz_switches);
    int error =
        switches ? pz_switches_open(switches, job->tid, &meter->target, with_migrations) : ENOMEM;
    meter->switches.count -= switches && error;
    for (size_t at = 0; at < meter->loose_count; at++)
        if (!meter->loose[at].from_usage)
            conclude(job, meter->loose[at].slot, PZ_SOURCE_PERF_RING, error);
}

static void choose_loose(const struct job *job)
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
        meter->loose[meter->loose_count++] =
            (struct pz_loose_event){slot, (uint8_t)event->encodings[0].config[0], from_usage};
        if (from_usage)
            meter->sources[slot] = PZ_SOURCE_RUSAGE;
    }
}

static void list_threads(struct pz_vector *tids, const struct pz_target *target)
{
    char path[64];
    snprintf(path, sizeof path, target->pid ? "/proc/%d/task" : "/proc/self/task",
             (int)target->pid);
    DIR *directory = target->threads ? opendir(path) : NULL;
    pid_t *tid;
    tids->count = 0;
    for (struct dirent *entry; directory && (entry = readdir(directory));)
        if (*entry->d_name != '.' && (tid = pz_vector_push(tids, pid_t)))
            *tid = atoi(entry->d_name);
    if (directory)
        closedir(directory);
    if (!tids->count && (!target->threads || target->pid) && (tid = pz_vector_push(tids, pid_t)))
        *tid = target->pid;
}

static bool has_newcomer(const struct pz_vector *now, const struct pz_vector *before)
{
    for (size_t at = 0, old = 0; at < now->count; at++) { /* both are in order of birth */
        while (old < before->count &&
               pz_vector_at(before, pid_t, old) != pz_vector_at(now, pid_t, at))
            old++;
        if (old == before->count)
            return true;
    }
    return false;
}

static void fail_all(const struct job *job, int error)
{
    for (size_t at = 0; at < job->plan->events.count; at++)
        if (job->plan->of[at].way == PZ_WAY_GROUP || job->plan->of[at].way == PZ_WAY_SWITCH_RECORDS)
            conclude(job, slot_of(job, at), PZ_SOURCE_MISSING, error);
}

static void open_on(struct job *job, const struct pz_target *target, const struct pz_vector *tids)
{
    struct pz_meter *meter = job->meter;
    *meter = (struct pz_meter){.target = *target, .opener = pthread_self()};
    choose_loose(job);
    meter->groups = meter->groups_end =
        calloc(tids->count * job->plan->group_count + 1, sizeof *meter->groups);
    if (!meter->groups || !tids->count)
        fail_all(job, tids->count ? ENOMEM : ENOENT);
    for (size_t at = 0; meter->groups && at < tids->count; at++) {
        job->tid = pz_vector_at(tids, pid_t, at);
        for (enum pz_family family = 0; family < PZ_FAMILY_DUMMY; family++)
            open_groups(job, family);
        open_switches(job);
    }
}

/* A thread inherits the events of the one that starts it. If one starts while they are being
 * opened, nobody can tell whether it has them, and all must begin again. */
void pz_meter_open(struct pz_meter *meter, const struct pz_plan *plan,
                   const struct pz_target *target, int turn)
{
    struct job job = {meter, plan, turn, 0};
    struct pz_vector before = {0}, after = {0};
    for (int tries = 1;; tries++) {
        list_threads(&before, target);
        open_on(&job, target, &before);
        list_threads(&after, target);
        if (!has_newcomer(&after, &before))
            break;
        if (tries == TRIES) {
            fail_all(&job, EAGAIN);
            break;
        }
        pz_meter_close(meter, false);
    }
    pz_vector_free(&before);
    pz_vector_free(&after);
    if (!target->on_exec)
        pz_meter_enable(meter, true);
    pz_meter_add(meter, true, &(struct pz_counts_so_far){0});
}
