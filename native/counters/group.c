/* Opens and closes a group of events, and reads it by system call. */

#include "counters/group.h"

#include <errno.h>
#include <stdlib.h>

#include "counters/quick_read.h"
#include "format/format.h"
#include "support/own_io.h"
#include "support/system.h"

/* What read() gives for a kernel group, with the read_format that pz_attributes sets. */
struct reply {
    uint64_t count;
    int64_t enabled_ns, running_ns;
    uint64_t values[PZ_MAX_NAMED_EVENTS + 1];
};

bool pz_group_init(struct pz_group *group, size_t capacity)
{
    *group = (struct pz_group){.time_slot = PZ_NO_SLOT, .restarted = true};
    group->members = calloc(capacity, sizeof *group->members);
    group->end = group->members;
    return group->members != NULL;
}

static const struct pz_handle *leader_of_last_part(const struct pz_group *group)
{
    const struct pz_member *member = group->end - 1;
    while (!member->leads)
        member--;
    return &member->handle;
}

int pz_group_add(struct pz_group *group, struct perf_event_attr attr, uint32_t slot, bool leads,
                 pid_t tid, int cpu)
{
    const struct pz_handle *leader = leads ? NULL : leader_of_last_part(group);
    struct pz_member *member = group->end;
    *member = (struct pz_member){.slot = slot, .leads = leads, .multiplier = 1};
    int error = pz_handle_open(&member->handle, attr, tid, cpu, leader);
    if (leads && member > group->members)
        group->has_parts = true;
    if (!error)
        group->end++;
    return error;
}

bool pz_group_is_plain(const struct pz_group *group)
{
    for (const struct pz_member *member = group->members; member < group->end; member++)
        if (member->slot == PZ_NO_SLOT || member->multiplier != 1)
            return false;
    return !group->has_parts;
}

void pz_group_map(struct pz_group *group)
{
    group->by_register = true;
    /* A lock is odd only in the middle of a change, so no sum of locks matches this, and the first
     * reading takes the slow path. */
    group->locks = 1;
    group->running_head = pz_counter_head(group->time_slot);
    for (struct pz_member *member = group->members; member < group->end; member++) {
        member->page = pz_map_descriptor(member->handle.fd, 0);
        member->counter_head = pz_counter_head(member->slot);
        if (!member->page || !member->page->cap_user_rdpmc)
            group->by_register = false;
    }
}

void pz_group_enable(struct pz_group *group, bool enabled)
{
    for (struct pz_member *member = group->members; member < group->end; member++)
        if (member->leads && !pz_handle_enable(&member->handle, enabled))
            pz_store(&group->error, EBADF);
    if (enabled)
        group->restarted = true;
}

void pz_group_close(struct pz_group *group, bool forked)
{
    while (group->end > group->members) {
        group->end--;
        if (!forked)
            pz_unmap_event(group->end->page, 0);
        pz_handle_close(&group->end->handle);
    }
    free(group->members);
    group->members = group->end = NULL;
}

PZ_INLINE long noted_quick_read(int fd, void *buffer, size_t bytes)
{
    pz_own_read_begin(bytes);
    long got = pz_quick_read(fd, buffer, bytes);
    pz_own_read_end(bytes, got);
    return got;
}

/* Reads the part that `leader` begins, and sets its members' increases. Returns the member after
 * the part, or NULL if the read failed. */
PZ_INLINE struct pz_member *read_part(struct pz_group *group, struct pz_member *leader,
                                      struct reply *reply)
{
    size_t count = 1;
    while (leader + count < group->end && !leader[count].leads)
        count++;
    size_t bytes = offsetof(struct reply, values) + count * sizeof *reply->values;
    long got = group->reads_quickly ? noted_quick_read(leader->handle.fd, reply, bytes)
                                    : pz_own_read(leader->handle.fd, reply, bytes);
    if (pz_unlikely(got != (long)bytes || reply->count != count)) {
        /* ECHILD is temporary: it means that a thread was half made or half gone. Any other
         * failure is final, as the descriptor's number may come to be a file of the program's. */
        pz_store(&group->error, got == -ECHILD ? ECHILD : EBADF);
        return NULL;
    }
    for (size_t at = 0; at < count; at++)
        leader[at].increase = (uint64_t)pz_max((int64_t)(reply->values[at] - leader[at].total), 0);
    return leader + count;
}

/* Sets `ran_ns` and `lost_ns` from the kernel's running totals of enabled and running time.
 *
 * Parts are read one after another, so the first one's enabled time is older than the others'
 * running times by up to `skew_ns`. A loss is believed only beyond that. */
static void update_times(struct pz_group *group, int64_t enabled_ns, int64_t running_ns,
                         int64_t skew_ns)
{
    int64_t lost_ns = enabled_ns - running_ns;
    group->ran_ns = (uint64_t)pz_max(running_ns - (group->read_at_ns - group->idle_ns), 0);
    group->lost_ns = (uint64_t)pz_max(lost_ns - group->lost_floor_ns, 0);
    if (skew_ns && !group->ran_ns)
        group->lost_ns = (uint64_t)pz_max(enabled_ns - group->enabled_ns, 0);
    if (group->lost_ns || group->restarted)
        group->lost_floor_ns = lost_ns + skew_ns;
    group->restarted = false;
    group->enabled_ns = enabled_ns;
    group->idle_ns = group->read_at_ns - running_ns;
}

/* Reads the parts from `next` on, given the first part's `reply`, and adds up their running times.
 */
static bool read_other_parts(struct pz_group *group, struct pz_member *next, struct reply *reply,
                             int64_t began_ns)
{
    int64_t enabled_ns = group->has_timer_part ? reply->running_ns : reply->enabled_ns;
    int64_t running_ns = group->has_timer_part ? 0 : reply->running_ns;
    while (next < group->end) {
        next = read_part(group, next, reply);
        if (!next)
            return false;
        running_ns += reply->running_ns;
    }
    update_times(group, enabled_ns, running_ns, pz_system_monotonic_ns() - began_ns + 1);
    return true;
}

PZ_INLINE bool read_parts(struct pz_group *group)
{
    struct reply reply;
    int64_t began_ns = group->has_parts ? pz_system_monotonic_ns() : 0;
    struct pz_member *next =
        pz_load(&group->error) == EBADF ? NULL : read_part(group, group->members, &reply);
    if (pz_unlikely(!next || group->has_parts))
        return next ? read_other_parts(group, next, &reply, began_ns) : false;
    update_times(group, reply.enabled_ns, reply.running_ns, 0);
    return true;
}

bool pz_group_read_by_call(struct pz_group *group)
{
    bool read = read_parts(group);
    if (pz_unlikely(!read || group->missed)) {
        /* The first reading after a failure covers more than one interval, so it is dropped. */
        for (struct pz_member *member = group->members; read && member < group->end; member++)
            pz_member_take(member);
        group->missed = !read;
        return false;
    }
    return true;
}

/* The system call gives the times, and the counts' high bits. Their low bits come from whichever
 * register read is nearest to what is being measured, so the call itself is left out. */
bool pz_group_read_changed(struct pz_group *group, int64_t now_ns, bool entering, bool have_counts)
{
    uint64_t before_call[PZ_MAX_NAMED_EVENTS];
    group->locks = 0;
    for (struct pz_member *member = group->members; member < group->end; member++) {
        const volatile struct perf_event_mmap_page *page = member->page;
        before_call[member - group->members] = member->increase;
        group->locks += page->lock;
        uint16_t width = page->pmc_width;
        uint64_t mask = (UINT64_C(1) << pz_min(width, PZ_INCREASE_BITS)) - 1;
        /* A count that was cut to fewer bits than the register has is of no use. */
        have_counts &= (mask & member->mask) == mask;
        member->mask = mask;
    }
    group->idle_ns += now_ns - group->read_at_ns;
    group->read_at_ns = now_ns;
    if (!pz_group_read_by_call(group)) {
        group->by_register = false;
        return false;
    }
    /* On entry, move each count forward to a register read after the call. On exit, move it back
     * to the register read before the call. */
    for (struct pz_member *member = group->members; member < group->end; member++) {
        uint64_t during_call =
            (member->increase - before_call[member - group->members]) & member->mask;
        uint64_t count;
        uint32_t lock;
        if (entering && pz_page_count(member->page, &count, &lock))
            member->increase += (count - member->total - member->increase) & member->mask;
        else if (!entering && have_counts && during_call <= member->increase)
            member->increase -= during_call;
    }
    return true;
}
