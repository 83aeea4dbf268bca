#include "record/register_edge.h"

bool pz_registers_prepare(struct pz_thread *thread, struct pz_attempt attempt)
{
    pz_check_own_faults(thread, attempt.faults_head);
    int64_t now_ns = pz_checkpoint_entering(thread);
    if (now_ns)
        pz_count_events(thread, now_ns, true);
    return now_ns && thread->registers->by_register;
}

int64_t pz_registers_finish(struct pz_thread *thread, struct pz_attempt attempt)
{
    struct pz_group *group = thread->registers;
    pz_check_own_faults(thread, attempt.faults_head);
    if (attempt.registers == PZ_UNREADABLE)
        return pz_count_leaving(thread);
    int64_t now_ns = pz_checkpoint_leaving(thread);
    if (!now_ns)
        return 0;

    uint32_t faults_head = pz_load(thread->counters.watched[PZ_RING_FAULTS]);
    for (struct pz_member *member = group->members; member < group->end; member++)
        member->increase = 0;
    if (attempt.registers == PZ_STEADY)
        thread->cursor =
            pz_put_count(thread->cursor, group->time_slot, pz_group_run_until(group, now_ns));
    else
        pz_put_group(thread, group, pz_group_read_changed(group, now_ns, false, true));
    pz_check_own_faults(thread, faults_head);
    return now_ns;
}
