/* Counts a thread's context switches and migrations from the kernel's switch records. */

#include "counters/switches.h"

#include <errno.h>

enum { MIGRATIONS_RING_BYTES = 65536 };

struct switch_record {
    struct perf_event_header header;
    uint32_t cpu, reserved;
};

int pz_switches_open(struct pz_switches *switches, pid_t tid, const struct pz_target *target,
                     bool with_migrations)
{
    struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
                                   .config = PERF_COUNT_SW_DUMMY,
                                   .disabled = target->on_exec,
                                   .enable_on_exec = target->on_exec};
    struct perf_event_attr task_attr = attr;
    task_attr.task = 1;
    attr.context_switch = 1;
    attr.sample_id_all = 1;
    attr.sample_type = PERF_SAMPLE_CPU;

    size_t pages = with_migrations ? pz_max(MIGRATIONS_RING_BYTES / pz_page_bytes(), 1) : 1;
    *switches = (struct pz_switches){.pages = pages, .cpu = -1};
    switches->ring = pz_map_event(attr, tid, target->cpu, pages);
    if (!switches->ring)
        return errno;
    if (!target->threads)
        return 0;

    switches->task_ring = pz_map_event(task_attr, tid, -1, 1);
    if (switches->task_ring)
        return 0;
    int error = errno;
    pz_switches_close(switches, false);
    return error;
}

static const void *record_at(const struct perf_event_mmap_page *ring, uint64_t position)
{
    return (const char *)ring + ring->data_offset + (position & (ring->data_size - 1));
}

/* Whether the thread has started a thread or a process. Its own exit is the only other record that
 * can be in the ring, so a second record means a fork too. */
static bool has_had_children(const struct perf_event_mmap_page *task_ring)
{
    const struct perf_event_header *first = record_at(task_ring, 0);
    uint64_t head = pz_acquire(&task_ring->data_head);
    return head && (first->type == PERF_RECORD_FORK || head > first->size);
}

void pz_switches_add(struct pz_switches *switches, struct pz_switch_counts *counts)
{
    const struct perf_event_mmap_page *ring = switches->ring;
    uint64_t from = switches->head;
    uint64_t to = pz_acquire(&ring->data_head);
    if (switches->task_ring && has_had_children(switches->task_ring))
        counts->has_new_threads = true;
    if (from == to)
        return;

    /* Records for leaving and for entering alternate, and a switch is counted on leaving. So an
     * odd record makes one more switch if the last is for leaving. */
    const struct switch_record *last = record_at(ring, to - sizeof *last);
    bool is_off_cpu = last->header.misc & PERF_RECORD_MISC_SWITCH_OUT;
    uint64_t records = (to - from) / sizeof *last;
    counts->switches += is_off_cpu ? (records + 1) / 2 : records / 2;

    for (uint64_t at = to - pz_min(to - from, ring->data_size); at < to; at += sizeof *last) {
        const struct switch_record *record = record_at(ring, at);
        int cpu = (int)record->cpu;
        if (switches->cpu >= 0 && cpu != switches->cpu)
            counts->migrations++;
        switches->cpu = cpu;
    }
    if (pz_acquire(&ring->data_head) - from > ring->data_size)
        counts->overrun = true;
    switches->head = to;
}

void pz_switches_close(struct pz_switches *switches, bool forked)
{
    if (!forked) {
        pz_unmap_event(switches->ring, switches->pages);
        pz_unmap_event(switches->task_ring, 1);
    }
    switches->ring = switches->task_ring = NULL;
}
