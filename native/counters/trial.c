#include "counters/trial.h"

#include "counters/meter.h"
#include "counters/quick_read.h"
#include "support/system.h"

enum {
    ROUNDS = 2000,
    TIMINGS = 12,
    PATIENCE_NS = 30000000, /* in which the kernel rotates its groups several times */
};

bool pz_pmu_counts(void)
{
    struct pz_encoding encoding = {PERF_TYPE_HARDWARE, .config = {PERF_COUNT_HW_INSTRUCTIONS}};
    struct perf_event_attr attr = pz_attributes(&encoding, PZ_MODE_USER, &PZ_CALLING_THREAD);
    struct pz_group group;
    bool silent = false;
    if (pz_group_init(&group, 1) && !pz_group_add(&group, attr, 0, true, 0, -1)) {
        pz_group_enable(&group, true);
        pz_spin(ROUNDS);
        silent = pz_group_read_by_call(&group) && group.ran_ns && !group.lost_ns &&
                 !group.members->increase;
    }
    pz_group_close(&group, false);
    return !silent;
}

static bool must_count(const struct pz_event *event)
{
    uint32_t config = (uint32_t)event->encodings[0].config[0];
    return event->encodings[0].type == PERF_TYPE_HARDWARE && event->any_core &&
           (config == PERF_COUNT_HW_CPU_CYCLES || config == PERF_COUNT_HW_INSTRUCTIONS ||
            config == PERF_COUNT_HW_BRANCH_INSTRUCTIONS || config == PERF_COUNT_HW_REF_CPU_CYCLES);
}

static struct pz_verdict judge(const struct pz_plan *plan, int turn,
                               const struct pz_counts_so_far *counts, bool last_chance)
{
    for (size_t at = 0; at < plan->events.count; at++) {
        const struct pz_event *event = &plan->events.items[at];
        if (pz_event_set_of(plan, at) != turn || event->family == PZ_FAMILY_SOFTWARE)
            continue;
        /* An event of one kind of core loses time whenever this thread is on another. */
        if (event->family == PZ_FAMILY_CORE && plan->pmus.count > 1 && !event->any_core &&
            !event->chosen_pmu)
            continue;
        const uint64_t *times = counts->values + plan->groups[plan->of[at].group].time_slot;
        if (!times[0] || (times[1] && !last_chance))
            return (struct pz_verdict){PZ_TRIAL_WAITED, 0};
        if (must_count(event) && !counts->values[plan->options.first_slot + at])
            return (struct pz_verdict){PZ_TRIAL_SILENT, 0};
    }
    return (struct pz_verdict){PZ_TRIAL_PASSED, 0};
}

static struct pz_verdict run(struct pz_meter *meter, const struct pz_plan *plan, int turn,
                             bool last_chance)
{
    if (meter->error)
        return (struct pz_verdict){PZ_TRIAL_REFUSED, meter->error};
    struct pz_counts_so_far counts = {0};
    struct pz_verdict verdict;
    int64_t deadline_ns = pz_system_monotonic_ns() + PATIENCE_NS;
    do {
        pz_spin(ROUNDS);
        pz_meter_add(meter, false, &counts);
        verdict = judge(plan, turn, &counts, last_chance);
    } while (last_chance && verdict.outcome == PZ_TRIAL_WAITED &&
             pz_system_monotonic_ns() < deadline_ns);
    return verdict;
}

struct pz_verdict pz_try_turn(const struct pz_plan *plan, int turn, bool last_chance)
{
    struct pz_target target =
        plan->options.target.pid < 0 ? plan->options.target : PZ_CALLING_THREAD;
    struct pz_meter meters[2];
    size_t count = 1 + plan->options.twice;
    struct pz_verdict verdict = {PZ_TRIAL_PASSED, 0};
    for (size_t at = 0; at < count; at++)
        pz_meter_open(&meters[at], plan, &target, turn);
    for (size_t at = 0; at < count && verdict.outcome == PZ_TRIAL_PASSED; at++)
        verdict = run(&meters[at], plan, turn, last_chance);
    for (size_t at = 0; at < count; at++)
        pz_meter_close(&meters[at], false);
    return verdict;
}

/* A count from a register lies between those of the system calls before and after it. */
static bool registers_agree(struct pz_group *group)
{
    uint64_t counts[PZ_MAX_NAMED_EVENTS];
    uint32_t lock;
    for (struct pz_member *member = group->members; member < group->end; member++)
        member->total = 0; /* which a register has had a part in */
    if (!pz_group_read_by_call(group))
        return false;
    for (struct pz_member *member = group->members; member < group->end; member++)
        pz_member_take(member);
    pz_spin(ROUNDS);
    for (struct pz_member *member = group->members; member < group->end; member++)
        if (!pz_page_count(member->page, &counts[member - group->members], &lock))
            return false;
    bool agree = pz_group_read_by_call(group);
    for (struct pz_member *member = group->members; agree && member < group->end; member++) {
        uint64_t increase = (counts[member - group->members] - member->total) & member->mask;
        agree = increase <= member->increase && (increase || member->increase < ROUNDS);
    }
    return agree;
}

static int64_t time_reading(struct pz_group *group, bool by_register)
{
    int64_t best_ns = INT64_MAX;
    group->by_register = by_register;
    for (int timing = 0; timing < TIMINGS; timing++) {
        int64_t start_ns = pz_system_monotonic_ns();
        pz_group_read(group, start_ns, false);
        int64_t took_ns = pz_system_monotonic_ns() - start_ns;
        best_ns = pz_min(best_ns, took_ns);
    }
    return best_ns;
}

void pz_try_quick_reads(struct pz_plan *plan)
{
    if (!plan->group_count || plan->options.target.pid || !pz_may_read_quickly())
        return;
    struct pz_meter meter;
    pz_meter_open(&meter, plan, &PZ_CALLING_THREAD, 0);
    struct pz_group *group = meter.groups;
    int64_t best_ns[2] = {INT64_MAX, INT64_MAX};
    for (int round = 0; group < meter.groups_end && round < 6; round++) {
        group->reads_quickly = round % 2;
        int64_t took_ns = time_reading(group, false);
        best_ns[round % 2] = pz_min(best_ns[round % 2], took_ns);
    }
    plan->reads_quickly = best_ns[true] < best_ns[false] && !group->error;
    pz_meter_close(&meter, false);
}

void pz_try_registers(struct pz_plan *plan, bool insist)
{
    const struct pz_target *target = &plan->options.target;
    int64_t saving_ns = 0;
    plan->by_register = !target->pid && !target->threads && target->cpu < 0 && plan->pmus.count < 2;
    for (int turn = 0; plan->by_register && turn < plan->event_sets; turn++) {
        struct pz_meter meter;
        pz_meter_open(&meter, plan, target, turn);
        struct pz_group *group = meter.groups;
        if (group < meter.groups_end && group->by_register) {
            plan->by_register = registers_agree(group);
            saving_ns += time_reading(group, false);
            saving_ns -= plan->by_register ? time_reading(group, true) : 0;
        }
        pz_meter_close(&meter, false);
    }
    plan->by_register &= insist || saving_ns > 0;
}
