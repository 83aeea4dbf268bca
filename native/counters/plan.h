/* How a list of events is to be counted on this machine, found by trying.
 *
 * A group that opens may still never run, and an event that runs may count nothing, so each is
 * made to count a busy loop. Events that cannot all run at once are dealt into *turns*. A meter
 * opens one turn, and is exact, or all of them, which the kernel then multiplexes.
 */
#ifndef PZ_PLAN_H
#define PZ_PLAN_H

#include "counters/kernel.h"
#include "events/pmus.h"

enum { PZ_EVERY_EVENT_SET = -1, PZ_NO_SLOT = 0xff };

enum pz_way {
    PZ_WAY_NONE, /* the event has a problem */
    PZ_WAY_GROUP,
    PZ_WAY_SWITCH_RECORDS,
    PZ_WAY_USAGE, /* getrusage and the CPU clocks */
    PZ_WAY_DUMMY,
};

struct pz_plan_options {
    struct pz_target target;
    uint32_t first_slot; /* the events' slots follow it, and then two for each hardware group */
    uint32_t slot_limit;
    size_t group_size; /* the most events in a turn, or 0 for as many as fit */
    size_t constant;   /* this many events at the start are in every turn, whatever that says */
    bool twice;        /* each turn must fit on the thread twice over */
};

struct pz_planned_group {
    uint64_t kind; /* events of different kinds cannot share one */
    int turn;
    uint32_t time_slot;
};

struct pz_plan {
    struct pz_events events;
    struct pz_plan_options options;
    struct pz_pmus pmus;
    struct {
        enum pz_way way;
        size_t group;
    } of[PZ_MAX_NAMED_EVENTS];
    struct pz_planned_group groups[PZ_MAX_NAMED_EVENTS + 1];
    size_t group_count;
    uint32_t slot_count; /* one past the last */
    int event_sets;
    bool by_register;
    bool reads_quickly; /* see quick_read.h */
};

/* Fills in all that follows the events and the options. */
void pz_plan_make(struct pz_plan *plan);

/* Only finds whether each event opens, and by which way. */
void pz_plan_probe(struct pz_plan *plan);

static inline int pz_event_set_of(const struct pz_plan *plan, size_t event)
{
    return plan->of[event].way == PZ_WAY_GROUP ? plan->groups[plan->of[event].group].turn
                                               : PZ_EVERY_EVENT_SET;
}

static inline uint32_t pz_time_slot_of(const struct pz_plan *plan, size_t event)
{
    return plan->of[event].way == PZ_WAY_GROUP ? plan->groups[plan->of[event].group].time_slot
                                               : PZ_NO_SLOT;
}

/* Makes the plan for the events that a recording's default counters do not cover. For the other
 * threads' sake, `whole_process` has it begin with those three as well. */
enum { PZ_MAX_EVENTS_OF_PROCESS = 24 };
void pz_plan_for_recording(struct pz_plan *plan, const struct pz_events *events, bool whole_process,
                           size_t group_size);

/* Gives one sentence for each problem, naming the events that have it. */
void pz_plan_tell_problems(const struct pz_plan *plan, void (*tell)(const char *, void *),
                           void *listener);

/* Checks PERFZONE_READ, which overrides the choice between registers and system calls. */
bool pz_check_read_method(struct pz_error *error);

#endif
