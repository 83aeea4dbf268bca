/* Events that count over the same instants of one thread, and are read together.
 *
 * Usually that is one kernel group. On a hybrid CPU it is one *part* for each kind of core, whose
 * raw counts add up. Besides the counts, a reading gives the time that the group ran and the time
 * that it lost, waiting for the PMU while the thread ran on.
 */
#ifndef PZ_GROUP_H
#define PZ_GROUP_H

#include "counters/plan.h"
#include "counters/registers.h"

struct pz_member {
    uint64_t total; /* what has been taken */
    uint64_t mask;  /* of the register's bits, and no more than a record holds */
    const struct perf_event_mmap_page *page;
    uint64_t counter_head; /* of its slot's records */
    uint64_t increase;     /* past the total, at the latest reading */
    uint32_t slot;
    bool leads; /* a part */
    struct pz_handle handle;
};

struct pz_group {
    struct pz_member *members, *end;
    bool by_register;
    bool reads_quickly; /* when it makes a system call */
    uint32_t locks;     /* the sum of its pages', at the latest system call; they only grow */
    uint32_t time_slot; /* for the time that it ran, and the next for the time lost; or none */
    uint64_t ran_ns, lost_ns; /* between the latest two readings */
    int64_t read_at_ns;
    uint64_t running_head;
    int64_t idle_ns; /* `read_at_ns`, less all the time that it had run by then */

    bool has_parts;
    bool has_witness; /* its first part only times the thread on the CPU that was asked for */
    bool restarted;
    bool missed; /* its latest reading failed, so the next one reaches further back */
    int64_t enabled_ns, lost_floor_ns;
    int error; /* of the latest reading that failed */
};

/* Room for `capacity` members. False without memory. */
bool pz_group_init(struct pz_group *group, size_t capacity);

/* Returns 0 or an errno. A member that leads begins a new part. */
int pz_group_add(struct pz_group *group, struct perf_event_attr attr, uint32_t slot, bool leads,
                 pid_t tid, int cpu);

/* Changes to reading registers, if the pages can be mapped. */
void pz_group_map(struct pz_group *group);

void pz_group_enable(struct pz_group *group, bool enabled);

/* A forked child has the descriptors, but not the pages. */
void pz_group_close(struct pz_group *group, bool forked);

/* Both return false if the counts since the last reading are unknown. */
bool pz_group_read_by_call(struct pz_group *group);
bool pz_group_read_changed(struct pz_group *group, int64_t now_ns, bool entering, bool have_counts);

/* Adds its page's lock to `locks`. False if it is in no register. */
PZ_INLINE bool pz_member_read(const struct pz_member *member, uint64_t *increase, uint32_t *locks)
{
    uint32_t lock;
    if (pz_unlikely(!pz_page_count(member->page, increase, &lock)))
        return false;
    *locks += lock;
    *increase = (*increase - member->total) & member->mask;
    return true;
}

/* For a group that has run ever since its last reading: how long that is. */
PZ_INLINE uint64_t pz_group_run_until(struct pz_group *group, int64_t now_ns)
{
    uint64_t ran_ns = (uint64_t)pz_max(now_ns - group->read_at_ns, 0);
    group->read_at_ns = now_ns;
    return ran_ns;
}

/* Sets each member's increase, and the group's times. `entering` says that the time after the
 * reading is the one being measured, rather than the time before it.
 *
 * The kernel changes a page's lock whenever its event leaves or enters the PMU. While the locks
 * stand still, the group has run all the time, and its registers say everything. */
PZ_INLINE bool pz_group_read(struct pz_group *group, int64_t now_ns, bool entering)
{
    if (!group->by_register)
        return pz_group_read_by_call(group);
    uint32_t locks = 0;
    pz_settle_pipeline();
    struct pz_member *member = group->members;
    do {
        if (pz_unlikely(!pz_member_read(member, &member->increase, &locks)))
            return pz_group_read_changed(group, now_ns, entering, false);
    } while (++member < group->end);
    if (pz_unlikely(locks != group->locks))
        return pz_group_read_changed(group, now_ns, entering, true);
    group->ran_ns = pz_group_run_until(group, now_ns);
    group->lost_ns = 0;
    return true;
}

PZ_INLINE uint64_t pz_member_take(struct pz_member *member)
{
    member->total += member->increase;
    return member->increase;
}

#endif
