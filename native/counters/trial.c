/* Tries a plan's events on a busy loop, and times the ways of reading them. */

#include "counters/trial.h"

#include "counters/meter.h"
#include "counters/quick_read.h"
#include "support/system.h"

enum {
    SPIN_ROUNDS = 2000,
    READINGS_PER_TIMING = 12,
    TIMINGS_PER_METHOD = 3,
    MAX_WAIT_NS = 30000000, /* The kernel rotates its groups several times in this. */
};

bool pz_pmu_counts(void)
{
    struct pz_encoding encoding = {PERF_TYPE_HARDWARE, .config = {PERF_COUNT_HW_INSTRUCTIONS}};
    struct perf_event_attr attr = pz_attributes(&encoding, PZ_MODE_USER, &PZ_CALLING_THREAD);
    struct pz_group group;
    bool read_zero = false;
    if (pz_group_init(&group, 1) && !pz_group_add(&group, attr, 0, true, 0, -1)) {
        pz_group_enable(&group, true);
        pz_spin(SPIN_ROUNDS);
        if (pz_group_read_by_call(&group))
            read_zero = group.ran_ns && !group.lost_ns && !group.members->increase;
    }
    pz_group_close(&group, false);
    return !read_zero;
}

/* Whether a busy loop is sure to give this event a count above 0. */
static bool must_count(const struct pz_event *event)
{
    uint32_t config = (uint32_t)event->encodings[0].config[0];
    return event->encodings[0].type == PERF_TYPE_HARDWARE && event->any_core &&
           (config == PERF_COUNT_HW_CPU_CYCLES || config == PERF_COUNT_HW_INSTRUCTIONS ||
            config == PERF_COUNT_HW_BRANCH_INSTRUCTIONS || config == PERF_COUNT_HW_REF_CPU_CYCLES);
}

static struct pz_verdict judge_counts(const struct pz_plan *plan, int event_set,
                                      const struct pz_counts_so_far *counts, bool last_chance)
{
    for (size_t at = 0; at < plan->events.count; at++) {
        const struct pz_event *event = &plan->events.items[at];
        if (pz_event_set_of(plan, at) != event_set || event->family == PZ_FAMILY_SOFTWARE)
            continue;
        uint32_t time_slot = pz_time_slot_of(plan, at);
        if (time_slot == PZ_NO_SLOT)
            continue;
        uint64_t ran_ns = counts->values[time_slot];
        uint64_t lost_ns = counts->values[time_slot + 1];
        /* This thread may be on a kind of core that the event is not counted on. So it may if the
         * event is planned for one CPU. */
        bool may_be_elsewhere = pz_is_on_some_cores(plan, at) ||
                                (plan->pmus.count > 1 && plan->options.target.cpu >= 0 &&
                                 plan->options.target.pid >= 0);
        if (lost_ns && may_be_elsewhere)
            continue;
        if (!ran_ns || (lost_ns && !last_chance))
            return (struct pz_verdict){PZ_TRIAL_WAITED, 0};
        if (must_count(event) && !counts->values[plan->options.first_slot + at])
            return (struct pz_verdict){PZ_TRIAL_READ_ZERO, 0};
    }
    return (struct pz_verdict){PZ_TRIAL_PASSED, 0};
}

/* Counts one busy loop. On the last chance, it goes on until the events have run or time is up. */
static struct pz_verdict try_meter(struct pz_meter *meter, const struct pz_plan *plan,
                                   int event_set, bool last_chance)
{
    if (meter->error)
        return (struct pz_verdict){PZ_TRIAL_REFUSED, meter->error};
    struct pz_counts_so_far counts = {0};
    struct pz_verdict verdict;
    int64_t deadline_ns = pz_system_monotonic_ns() + MAX_WAIT_NS;
    do {
        pz_spin(SPIN_ROUNDS);
        pz_meter_add(meter, false, &counts);
        verdict = judge_counts(plan, event_set, &counts, last_chance);
    } while (last_chance && verdict.outcome == PZ_TRIAL_WAITED &&
             pz_system_monotonic_ns() < deadline_ns);
    return verdict;
}

struct pz_verdict pz_try_event_set(const struct pz_plan *plan, int event_set, bool last_chance)
{
    /* The calling thread stands in for any process, as that might be idle. */
    struct pz_target target =
        plan->options.target.pid < 0 ? plan->options.target : PZ_CALLING_THREAD;
    int error = plan->pmus.count > 1 ? pz_try_as_one_group(plan, &target, event_set) : 0;
    if (error)
        return (struct pz_verdict){PZ_TRIAL_REFUSED, error};
    struct pz_meter meters[2];
    size_t count = plan->options.must_fit_twice ? 2 : 1;
    struct pz_verdict verdict = {PZ_TRIAL_PASSED, 0};
    for (size_t at = 0; at < count; at++)
        pz_meter_open(&meters[at], plan, &target, event_set);
    for (size_t at = 0; at < count && verdict.outcome == PZ_TRIAL_PASSED; at++)
        verdict = try_meter(&meters[at], plan, event_set, last_chance);
    for (size_t at = 0; at < count; at++)
        pz_meter_close(&meters[at], false);
    return verdict;
}

/* Whether each count from a register lies between those of the system calls before and after it,
 * and has moved if the event is frequent. */
static bool registers_agree(struct pz_group *group)
{
    /* The totals so far came partly from registers, so start again from a system call. */
    for (struct pz_member *member = group->members; member < group->end; member++)
        member->total = 0;
    if (!pz_group_read_by_call(group))
        return false;
    for (struct pz_member *member = group->members; member < group->end; member++)
        pz_member_take(member);

    uint64_t counts[PZ_MAX_NAMED_EVENTS];
    uint32_t lock;
    pz_spin(SPIN_ROUNDS);
    for (struct pz_member *member = group->members; member < group->end; member++)
        if (!pz_page_count(member->page, &counts[member - group->members], &lock))
            return false;
    if (!pz_group_read_by_call(group))
        return false;

    for (struct pz_member *member = group->members; member < group->end; member++) {
        uint64_t by_register = (counts[member - group->members] - member->total) & member->mask;
        uint64_t by_call = member->increase;
        if (by_register > by_call || (!by_register && by_call >= SPIN_ROUNDS))
            return false;
    }
    return true;
}

/* Returns the time of the fastest of several readings. */
static int64_t time_reading_ns(struct pz_group *group, bool by_register)
{
    int64_t best_ns = INT64_MAX;
    group->by_register = by_register;
    for (int reading = 0; reading < READINGS_PER_TIMING; reading++) {
        int64_t start_ns = pz_system_monotonic_ns();
        pz_group_read(group, start_ns, false);
        int64_t took_ns = pz_system_monotonic_ns() - start_ns;
        best_ns = pz_min(best_ns, took_ns);
    }
    return best_ns;
}

/* The two methods are timed alternately, so that a slow spell does not fall on only one. */
static bool quick_reads_are_faster(struct pz_group *group)
{
    int64_t best_plain_ns = INT64_MAX;
    int64_t best_quick_ns = INT64_MAX;
    for (int timing = 0; timing < TIMINGS_PER_METHOD; timing++) {
        group->reads_quickly = false;
        int64_t plain_ns = time_reading_ns(group, false);
        group->reads_quickly = true;
        int64_t quick_ns = time_reading_ns(group, false);
        best_plain_ns = pz_min(best_plain_ns, plain_ns);
        best_quick_ns = pz_min(best_quick_ns, quick_ns);
    }
    return best_quick_ns < best_plain_ns && !group->error;
}

void pz_try_quick_reads(struct pz_plan *plan)
{
    if (!plan->group_count || plan->options.target.pid || !pz_may_read_quickly())
        return;
    struct pz_meter meter;
    pz_meter_open(&meter, plan, &PZ_CALLING_THREAD, 0);
    bool has_group = meter.groups < meter.groups_end;
    plan->reads_quickly = has_group && quick_reads_are_faster(meter.groups);
    pz_meter_close(&meter, false);
}

void pz_try_registers(struct pz_plan *plan, bool even_if_slower)
{
    /* Registers can serve only the calling thread, on any CPU, where all cores are alike. The
     * meters below use registers because this is set. */
    const struct pz_target *target = &plan->options.target;
    plan->by_register = !target->pid && !target->threads && target->cpu < 0 && plan->pmus.count < 2;

    int64_t saving_ns = 0;
    for (int event_set = 0; plan->by_register && event_set < plan->event_sets; event_set++) {
        struct pz_meter meter;
        pz_meter_open(&meter, plan, target, event_set);
        for (struct pz_group *group = meter.groups; group < meter.groups_end; group++) {
            if (!group->by_register || !plan->by_register)
                continue;
            plan->by_register = registers_agree(group);
            saving_ns += time_reading_ns(group, false);
            if (plan->by_register)
                saving_ns -= time_reading_ns(group, true);
        }
        pz_meter_close(&meter, false);
    }
    if (saving_ns <= 0 && !even_if_slower)
        plan->by_register = false;
}
