/* The counted edge (counted_edge.h) of a thread whose named events are one group, all in registers.
 *
 * That is the usual way to count hardware events, and the one case in which the reading costs no
 * more than the code around it. So this writes each count as it reads it, and checks afterwards
 * whether anything was out of the ordinary.
 */
#ifndef PZ_RECORD_REGISTER_PROBE_H
#define PZ_RECORD_REGISTER_PROBE_H

#include "counters/group.h"
#include "record/base/thread.h"
#include "record/timing/probe.h"

/* How far a quick edge got, for the function that has to put things right. Each field
 * travels in a register of its own. */
struct pz_register_attempt {
    _Alignas(8) uint32_t faults_head; /* before anything was stored */
    _Alignas(8) enum { PZ_STEADY, PZ_RESCHEDULED, PZ_UNREADABLE } registers;
};

/* After an entering edge has failed: whether another attempt may succeed. */
bool pz_registers_prepare(struct pz_thread *thread, struct pz_register_attempt attempt);

/* After a leaving edge has: its time, or 0 if it cannot be written. */
int64_t pz_registers_finish(struct pz_thread *thread, struct pz_register_attempt attempt);

PZ_INLINE bool pz_put_registers(const struct pz_group *group, struct pz_probe *probe,
                                struct pz_register_attempt *attempt)
{
    struct pz_member *member = group->members, *end = group->end;
    uint32_t locks = 0;
    pz_settle_pipeline();
    do {
        uint64_t increase;
        if (pz_unlikely(!pz_member_read(member, &increase, &locks))) {
            attempt->registers = PZ_UNREADABLE;
            return false;
        }
        member->total += increase;
        pz_store(probe->cursor++, pz_counter(member->counter_head, increase));
    } while (++member < end);
    pz_compiler_barrier();
    if (pz_unlikely(locks != group->locks)) {
        attempt->registers = PZ_RESCHEDULED;
        return false;
    }
    attempt->registers = PZ_STEADY;
    return true;
}

/* Writes the counts and fills in the edge, or else returns false with the thread's cursor at the
 * end of what it wrote. */
PZ_INLINE bool pz_try_register_probe(struct pz_thread *thread, bool entering,
                                     struct pz_probe *probe, struct pz_register_attempt *attempt)
{
    const struct pz_fast_limits *limits = entering ? &thread->fast.entry : &thread->fast.exit;
    struct pz_group *group = thread->fast.registers;
    attempt->faults_head = pz_fault_ring_head(thread);
    attempt->registers = PZ_UNREADABLE;
    if (pz_unlikely((probe->cursor = thread->fast.cursor) >= limits->cursor))
        return false;
    uint64_t ticks = entering ? 0 : pz_ticks_since_anchor(thread);
    if (!pz_put_registers(group, probe, attempt) ||
        !pz_probe_from_ticks(thread, limits, entering ? pz_ticks_since_anchor(thread) : ticks,
                             probe)) {
        thread->fast.cursor = probe->cursor;
        return false;
    }
    pz_store(probe->cursor++,
             pz_counter(group->running_head, pz_group_run_until(group, probe->now_ns)));
    return true;
}

#endif
