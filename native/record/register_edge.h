/* The counted edge (counted_edge.h) of a thread whose named events are one group, all in registers.
 *
 * That is the usual way to count hardware events, and the one case in which the reading costs no
 * more than the code around it. So this writes each count as it reads it, and checks afterwards
 * whether anything was out of the ordinary.
 */
#ifndef PZ_REGISTER_EDGE_H
#define PZ_REGISTER_EDGE_H

#include "record/counted_edge.h"

enum pz_registers_state { PZ_STEADY, PZ_RESCHEDULED, PZ_UNREADABLE };

/* Each sets things right after the inline part. The first returns false if it cannot. */
bool pz_registers_prepare(struct pz_thread *thread, uint32_t faults_head);
int64_t pz_registers_finish(struct pz_thread *thread, uint32_t faults_head, enum pz_registers_state);

PZ_INLINE enum pz_registers_state pz_put_registers(struct pz_thread *thread, struct pz_group *group)
{
    uint64_t *cursor = thread->cursor;
    struct pz_member *member = group->members, *end = group->end;
    uint32_t changed = 0;
    pz_settle_pipeline();
    do {
        uint64_t increase;
        if (pz_unlikely(!pz_member_read(member, &increase, &changed))) {
            thread->cursor = cursor;
            return PZ_UNREADABLE;
        }
        member->total += increase;
        cursor = pz_put_small_count(cursor, member->slot, increase);
    } while (++member < end);
    thread->cursor = cursor;
    pz_compiler_barrier();
    return changed ? PZ_RESCHEDULED : PZ_STEADY;
}

PZ_INLINE void pz_put_steady_time(struct pz_thread *thread, struct pz_group *group, int64_t now_ns)
{
    thread->cursor = pz_put_small_count(thread->cursor, group->time_slot, pz_group_run_until(group, now_ns));
}

/* 0 if the edge has to be taken the long way. */
PZ_INLINE int64_t pz_registers_entering(struct pz_thread *thread, struct pz_group *group)
{
    for (bool prepared = false;; prepared = true) {
        uint32_t faults_head = pz_load(thread->counters.watched[PZ_RING_FAULTS]);
        int64_t now_ns;
        if (pz_likely(thread->cursor < thread->enter.limit && pz_put_registers(thread, group) == PZ_STEADY &&
                      pz_time_quickly(thread, &thread->enter, &now_ns))) {
            pz_put_steady_time(thread, group, now_ns);
            return now_ns;
        }
        if (!pz_registers_prepare(thread, faults_head) || prepared)
            return 0;
    }
}

/* The block must have room. */
PZ_INLINE int64_t pz_registers_leaving(struct pz_thread *thread, struct pz_group *group)
{
    uint32_t faults_head = pz_load(thread->counters.watched[PZ_RING_FAULTS]);
    uint64_t ticks = pz_system_ticks() - thread->clock.anchor.ticks;
    enum pz_registers_state state = pz_put_registers(thread, group);
    int64_t now_ns;
    if (pz_unlikely(state != PZ_STEADY || !pz_time_of_ticks(thread, &thread->leave, ticks, &now_ns)))
        return pz_registers_finish(thread, faults_head, state);
    pz_put_steady_time(thread, group, now_ns);
    return now_ns;
}

#endif
