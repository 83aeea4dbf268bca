/* The counted probe (counted_probe.h) of a thread whose named events are one group, all of which
 * can be read from the PMU's registers.
 *
 * That is the usual way to count hardware events, and the one case in which the reading costs no
 * more than the code around it. So this writes each count as it reads it, and only afterwards
 * checks whether anything was out of the ordinary.
 */
#ifndef PZ_RECORD_REGISTER_PROBE_H
#define PZ_RECORD_REGISTER_PROBE_H

#include "counters/group.h"
#include "record/base/thread.h"
#include "record/timing/probe.h"

enum pz_register_outcome {
    PZ_REGISTERS_STEADY,      /* All were read, and the group has been on the PMU throughout. */
    PZ_REGISTERS_RESCHEDULED, /* All were read, but the kernel has moved the group since last time.
                               */
    PZ_REGISTERS_UNREAD,      /* An event was in no register, or the block had no room. */
};

/* How far a register probe got, for the function that has to put things right. Each field fills a
 * CPU register of its own when this is passed by value. */
struct pz_register_attempt {
    uint64_t faults_head; /* before anything was stored */
    uint64_t outcome;     /* a pz_register_outcome */
};

/* After an entry probe has failed, this takes the slow path and brings the counts up to date. It
 * returns whether another attempt may succeed. */
bool pz_recover_register_entry(struct pz_thread *thread, struct pz_register_attempt attempt);

/* After an exit probe has failed, this completes it. It returns the time of the probe, or 0 if
 * there is no room to write it. */
int64_t pz_recover_register_exit(struct pz_thread *thread, struct pz_register_attempt attempt);

/* Writes each event's increase at the probe's cursor. Returns whether the group was steady. */
PZ_INLINE bool pz_put_registers(const struct pz_group *group, struct pz_probe *probe,
                                struct pz_register_attempt *attempt)
{
    struct pz_member *member = group->members, *end = group->end;
    uint32_t locks = 0;
    pz_instruction_barrier();
    do {
        uint64_t increase;
        if (pz_unlikely(!pz_member_read(member, &increase, &locks))) {
            attempt->outcome = PZ_REGISTERS_UNREAD;
            return false;
        }
        member->total += increase;
        pz_store(probe->cursor++, pz_counter(member->counter_head, increase));
    } while (++member < end);
    pz_compiler_barrier();
    if (pz_unlikely(locks != group->locks)) {
        attempt->outcome = PZ_REGISTERS_RESCHEDULED;
        return false;
    }
    attempt->outcome = PZ_REGISTERS_STEADY;
    return true;
}

/* Writes the counts and fills in `probe`. If it returns false instead, the thread's cursor is at
 * the end of what it wrote, and `attempt` is for one of the two functions above. */
PZ_INLINE bool pz_try_register_probe(struct pz_thread *thread, bool entering,
                                     struct pz_probe *probe, struct pz_register_attempt *attempt)
{
    const struct pz_fast_limits *limits = entering ? &thread->fast.entry : &thread->fast.exit;
    struct pz_group *group = thread->fast.registers;
    attempt->faults_head = pz_fault_ring_head(thread);
    attempt->outcome = PZ_REGISTERS_UNREAD;
    probe->cursor = thread->fast.cursor;
    if (pz_unlikely(probe->cursor >= limits->cursor))
        return false;
    /* An exit reads the clock before the registers, and an entry reads it after them. */
    uint64_t exit_ticks = entering ? 0 : pz_ticks_since_anchor(thread);
    if (!pz_put_registers(group, probe, attempt) ||
        !pz_probe_from_ticks(thread, limits, entering ? pz_ticks_since_anchor(thread) : exit_ticks,
                             PZ_ANY_INTERVAL_NS, probe)) {
        thread->fast.cursor = probe->cursor;
        return false;
    }
    pz_store(probe->cursor++,
             pz_counter(group->running_head, pz_group_run_until(group, probe->now_ns)));
    return true;
}

#endif
