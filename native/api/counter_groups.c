/* The counter groups of perfzone.h, which count between a start and a stop with no recording. */

#include <errno.h>

#include "api/api.h"
#include "counters/stopwatch.h"

struct pz_counter_group {
    struct pz_plan plan;
    struct pz_stopwatch stopwatch;
    struct pz_stopped_count latest; /* The problem that a read returns points into this. */
};

static void complain(const char *message, void *unused)
{
    (void)unused;
    pz_complain("%s", message);
}

void pz_complain_of_problems(const struct pz_plan *plan)
{
    pz_plan_report_problems(plan, complain, NULL);
}

pz_counter_group *pz_counter_group_open(const char *events)
{
    if (!pz_is_given(events, __func__, "list"))
        return NULL;
    pz_counter_group *group = calloc(1, sizeof *group);
    if (!group)
        return NULL;
    struct pz_error error;
    if (!pz_events_parse(&group->plan.events, events, &error)) {
        if (error.number == ENOENT)
            pz_complain("there is no event '%s'; `perfzone events` lists them", error.message);
        else
            pz_complain("%s", error.message);
        free(group);
        return NULL;
    }
    group->plan.options = (struct pz_plan_options){PZ_CALLING_THREAD, .slot_limit = PZ_MAX_EVENTS};
    pz_plan_make(&group->plan);
    pz_complain_of_problems(&group->plan);
    group->stopwatch.plan = &group->plan;
    return group;
}

void pz_counter_group_close(pz_counter_group *group)
{
    if (group)
        pz_stopwatch_close(&group->stopwatch);
    free(group);
}

void pz_counter_group_start(pz_counter_group *group)
{
    if (group)
        pz_stopwatch_start(&group->stopwatch);
}

void pz_counter_group_stop(pz_counter_group *group)
{
    if (group)
        pz_stopwatch_stop(&group->stopwatch);
}

size_t pz_counter_group_size(const pz_counter_group *group)
{
    return group ? group->plan.events.count : 0;
}

static pz_counted missing(const char *label, const char *problem)
{
    return (pz_counted){.label = label, .value = -1, .problem = problem};
}

pz_counted pz_counter_group_read(pz_counter_group *group, size_t index)
{
    if (index >= pz_counter_group_size(group))
        return missing("", "the group has no such event");
    const char *label = group->plan.events.items[index].label;
    if (group->stopwatch.running)
        return missing(label, "counting has not been stopped");
    const struct pz_stopped_count *count = &group->latest;
    group->latest = pz_stopwatch_count(&group->stopwatch, (uint32_t)index);
    int64_t value = pz_stopped_value(count);
    if (value < 0)
        return missing(label, *count->problem ? count->problem : "it never had a counter");
    double whole_ns = (double)(count->running_ns + count->lost_ns);
    double coverage = count->lost_ns ? (double)count->running_ns / whole_ns : 1;
    return (pz_counted){.label = label, .value = value, .coverage = coverage};
}
