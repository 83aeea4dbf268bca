/* Puts things right after a register probe has found something out of the ordinary. */
#include "record/timing/register_probe.h"

#include "record/base/records.h"
#include "record/meters/overhead.h"
#include "record/timing/counted_probe.h"

bool pz_recover_register_entry(struct pz_thread *thread, struct pz_register_attempt attempt)
{
    pz_discount_own_faults(thread, (uint32_t)attempt.faults_head);
    int64_t now_ns = pz_slow_entry_probe(thread);
    if (!now_ns)
        return false;
    pz_count_events(thread, now_ns, true);
    return thread->fast.registers->by_register;
}

int64_t pz_recover_register_exit(struct pz_thread *thread, struct pz_register_attempt attempt)
{
    struct pz_group *group = thread->fast.registers;
    pz_discount_own_faults(thread, (uint32_t)attempt.faults_head);
    if (attempt.outcome == PZ_REGISTERS_UNREAD)
        return pz_counted_exit_probe(thread);
    int64_t now_ns = pz_slow_exit_probe(thread);
    if (!now_ns)
        return 0;

    /* The attempt has written the counts already. What is left is the group's times, and whatever
     * the registers missed if the group was rescheduled. */
    uint32_t faults_head = pz_fault_ring_head(thread);
    for (struct pz_member *member = group->members; member < group->end; member++)
        member->increase = 0;
    if (attempt.outcome == PZ_REGISTERS_STEADY)
        thread->fast.cursor =
            pz_put_count(thread->fast.cursor, group->time_slot, pz_group_run_until(group, now_ns));
    else
        pz_put_group(thread, group, pz_group_read_changed(group, now_ns, false, true));
    pz_discount_own_faults(thread, faults_head);
    return now_ns;
}
