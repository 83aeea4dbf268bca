/* A plan: how a list of events is to be counted on this machine, found by trying.
 *
 * A group that opens may still never run, and an event that runs may count nothing, so each is
 * made to count a busy loop (trial.h). Events that cannot all run at once are divided into *event
 * sets*, numbered from 0 (event_sets.h). A meter opens one event set, and is exact, or all of them,
 * which the kernel then multiplexes. The *named sets* that users write, such as `ipc`, are another
 * matter: they are only short for lists of events, and are gone before a plan is made.
 *
 * Each count has a *slot*, which is its index in arrays of counts and its number in a recording.
 * The events have consecutive slots. After them come two for each group that can wait for a
 * counter: the time that it ran, and the time that it lost.
 */
#ifndef PZ_PLAN_H
#define PZ_PLAN_H

#include "counters/cores.h"

enum { PZ_EVERY_EVENT_SET = -1, PZ_NO_SLOT = 0xff, PZ_TIME_SLOTS_PER_GROUP = 2 };

/* The way in which an event is counted. */
enum pz_way {
    PZ_WAY_NONE,           /* It cannot be, and its `problem` says why. */
    PZ_WAY_GROUP,          /* by perf, in a group (group.h) */
    PZ_WAY_SWITCH_RECORDS, /* from the records of context switches (switches.h) */
    PZ_WAY_USAGE,          /* from getrusage and the CPU clocks (usage.h) */
    PZ_WAY_GAUGE,          /* from a gauge of resources (resources.h) */
    PZ_WAY_DUMMY,          /* It reads a constant. */
};

struct pz_plan_options {
    struct pz_target target;
    uint32_t first_slot; /* the first event's slot */
    uint32_t slot_limit; /* one past the last slot that may be used */
    size_t group_size;   /* the most events in an event set, or 0 for as many as fit */
    /* This many events at the start are in every event set, whatever `group_size` says. */
    size_t events_in_every_set;
    /* Each event set must fit the PMU twice over, as two meters will count the thread at once. */
    bool must_fit_twice;
};

struct pz_planned_group {
    uint64_t kind;      /* Events of different kinds cannot share a group. */
    int event_set;      /* or PZ_EVERY_EVENT_SET */
    uint32_t time_slot; /* the first of its two, or PZ_NO_SLOT if it never waits */
};

struct pz_plan {
    struct pz_events events;
    struct pz_plan_options options;
    struct pz_pmus pmus;
    struct {
        enum pz_way way;
        size_t group;             /* its index in `groups`, for PZ_WAY_GROUP */
        struct pz_on_cores cores; /* for a core event */
    } of[PZ_MAX_NAMED_EVENTS];    /* indexed like `events` */
    /* Where an event names one PMU of several, cycles time the thread on the others. */
    struct pz_on_cores cycles;
    struct pz_planned_group groups[PZ_MAX_NAMED_EVENTS + 1];
    size_t group_count;
    uint32_t slot_count; /* one past the last slot in use */
    int event_sets;      /* how many there are */
    bool by_register;    /* See registers.h. */
    bool reads_quickly;  /* See quick_read.h. */
};

/* Given the plan's events and options, fills in the rest of it. */
void pz_plan_make(struct pz_plan *plan);

/* Takes only the first step of pz_plan_make: it tries to open each event, and sets its way or its
 * problem. */
void pz_plan_find_ways(struct pz_plan *plan);

static inline int pz_event_set_of(const struct pz_plan *plan, size_t event)
{
    return plan->of[event].way == PZ_WAY_GROUP ? plan->groups[plan->of[event].group].event_set
                                               : PZ_EVERY_EVENT_SET;
}

static inline uint32_t pz_time_slot_of(const struct pz_plan *plan, size_t event)
{
    return plan->of[event].way == PZ_WAY_GROUP ? plan->groups[plan->of[event].group].time_slot
                                               : PZ_NO_SLOT;
}

/* Whether a thread may run on a kind of core that cannot count this event, and so lose time. If the
 * user named the PMU or the CPU, time elsewhere is not lost. */
static inline bool pz_is_on_some_cores(const struct pz_plan *plan, size_t at)
{
    const struct pz_event *event = &plan->events.items[at];
    unsigned every_kind = (1U << pz_kinds_of_core(&plan->pmus)) - 1;
    return plan->of[at].way == PZ_WAY_GROUP && event->family == PZ_FAMILY_CORE &&
           plan->of[at].cores.kinds != every_kind && !event->chosen_pmu &&
           plan->options.target.cpu < 0;
}

/* The most events that a recording of the whole process can name, as each takes two slots. */
enum { PZ_MAX_EVENTS_OF_PROCESS = 24 };

/* Makes the plan for the events that a recording's default counters do not cover. With
 * `whole_process` it begins with those three as well, to count them on the other threads. */
void pz_plan_for_recording(struct pz_plan *plan, const struct pz_events *events, bool whole_process,
                           size_t group_size);

/* Calls `tell` with one sentence for each problem, naming the events that have it. */
void pz_plan_report_problems(const struct pz_plan *plan, void (*tell)(const char *, void *),
                             void *listener);

/* Calls `tell` with one sentence for each event whose counts leave out a fractional scale. */
void pz_plan_report_raw_counts(const struct pz_plan *plan, void (*tell)(const char *, void *),
                               void *listener);

/* Checks PERFZONE_READ, which overrides the choice between registers and system calls. */
bool pz_check_read_method(struct pz_error *error);

#endif
