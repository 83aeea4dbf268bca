/* A group: events that count over the same instants of one thread, and are read together.
 *
 * Usually that is one kernel group. On a hybrid CPU it is one kernel group, called a *part*, for
 * each kind of core, and the parts' raw counts add up. Besides the counts, a reading gives the time
 * that the group ran and the time that it lost, waiting for the PMU while the thread ran on.
 *
 * The readers here run beside the code being measured, so they must take the same instructions
 * every time.
 */
#ifndef PZ_GROUP_H
#define PZ_GROUP_H

#include "counters/plan.h"
#include "counters/registers.h"

/* One open event of a group. */
struct pz_member {
    uint64_t total; /* the sum of the increases that the caller has taken */
    uint64_t mask;  /* the register's valid bits, but no more than a record holds */
    const struct perf_event_mmap_page *page; /* the kernel's control page, if it is mapped */
    uint64_t counter_head;                   /* pz_counter_head(slot), worked out ahead of time */
    uint64_t increase; /* how far the count was past `total` at the latest reading */
    uint32_t slot;     /* where its count goes (see plan.h), or PZ_NO_SLOT */
    bool leads;        /* It is the leader, and so the first member, of a part. */
    struct pz_handle handle;
    uint64_t multiplier; /* what each count stands for, which is usually 1 */
};

struct pz_group {
    struct pz_member *members, *end;
    bool by_register;   /* It is read from user space; see registers.h. */
    bool reads_quickly; /* Its system calls go through quick_read.h. */
    /* The sum of its pages' sequence locks at the latest system call. Each only grows, so the sum
     * changes whenever one of them does. */
    uint32_t locks;
    uint32_t time_slot;       /* the first of its two (see plan.h), or PZ_NO_SLOT */
    uint64_t ran_ns, lost_ns; /* between the latest two readings */
    int64_t read_at_ns;       /* the time of the latest reading; kept only with registers */
    uint64_t running_head;    /* pz_counter_head(time_slot), worked out ahead of time */
    int64_t idle_ns;          /* `read_at_ns`, less all the time that it had run by then */

    bool has_parts;        /* It has more than one part. */
    bool has_timer_part;   /* Its first part only times the thread on the CPU that was asked for. */
    bool restarted;        /* It has been enabled since its latest system call. */
    bool missed;           /* Its latest reading failed, so the next one reaches further back. */
    int64_t enabled_ns;    /* the kernel's enabled time, at the latest system call */
    int64_t lost_floor_ns; /* Only lost time beyond this total is new. */
    int error;             /* the errno of the latest reading that failed */
};

/* Makes an empty group with room for `capacity` members. Returns false without memory. */
bool pz_group_init(struct pz_group *group, size_t capacity);

/* Opens an event as the next member. One that leads begins a new part. Returns 0 or an errno. */
int pz_group_add(struct pz_group *group, struct perf_event_attr attr, uint32_t slot, bool leads,
                 pid_t tid, int cpu);

/* Whether each member's increase is, as it stands, the count of a slot of its own. */
bool pz_group_is_plain(const struct pz_group *group);

/* Maps the members' control pages, and sets `by_register` if all of them allow register reads. */
void pz_group_map(struct pz_group *group);

void pz_group_enable(struct pz_group *group, bool enabled);

/* A `forked` child has the descriptors to close, but no pages to unmap. */
void pz_group_close(struct pz_group *group, bool forked);

/* Does the work of pz_group_read with one system call for each part. */
bool pz_group_read_by_call(struct pz_group *group);

/* The slow path of pz_group_read, for when the kernel has touched the events since the last
 * reading. `have_counts` says that the members' increases have just been read from registers. */
bool pz_group_read_changed(struct pz_group *group, int64_t now_ns, bool entering, bool have_counts);

/* Reads a member's increase from its register, and adds its page's lock to `locks`. Returns false
 * if the event is in no register. */
PZ_INLINE bool pz_member_read(const struct pz_member *member, uint64_t *increase, uint32_t *locks)
{
    uint32_t lock;
    if (pz_unlikely(!pz_page_count(member->page, increase, &lock)))
        return false;
    *locks += lock;
    *increase = (*increase - member->total) & member->mask;
    return true;
}

/* For a group that has run ever since its last reading, returns how long that is, and makes
 * `now_ns` the time of its last reading. */
PZ_INLINE uint64_t pz_group_run_until(struct pz_group *group, int64_t now_ns)
{
    uint64_t ran_ns = (uint64_t)pz_max(now_ns - group->read_at_ns, 0);
    group->read_at_ns = now_ns;
    return ran_ns;
}

/* Sets each member's increase, and the group's times. `entering` says that the time after the
 * reading is the one being measured, rather than the time before it. Returns false if the counts
 * since the last reading are unknown.
 *
 * The kernel changes a page's lock whenever its event leaves or enters the PMU. While the locks
 * stand still, the group has run all the time, and its registers say everything. */
PZ_INLINE bool pz_group_read(struct pz_group *group, int64_t now_ns, bool entering)
{
    if (!group->by_register)
        return pz_group_read_by_call(group);
    uint32_t locks = 0;
    pz_instruction_barrier();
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

/* Adds the latest increase to the member's total, and returns it. */
PZ_INLINE uint64_t pz_member_take(struct pz_member *member)
{
    member->total += member->increase;
    return member->increase;
}

#endif
