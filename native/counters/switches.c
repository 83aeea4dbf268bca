#include "counters/switches.h"

#include <errno.h>

enum { HISTORY_BYTES = 65536 };

struct record {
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
    struct perf_event_attr of_births = attr;
    of_births.task = attr.context_switch = attr.sample_id_all = 1;
    attr.sample_type = PERF_SAMPLE_CPU;

    *switches = (struct pz_switches){
        .pages = with_migrations ? pz_max(HISTORY_BYTES / pz_page_bytes(), 1) : 1, .cpu = -1};
    if ((switches->ring = pz_map_event(attr, tid, target->cpu, switches->pages)) &&
        (!target->threads || (switches->births = pz_map_event(of_births, tid, -1, 1))))
        return 0;
    int error = errno;
    pz_switches_close(switches, false);
    return error;
}

static const void *record_at(const struct perf_event_mmap_page *ring, uint64_t position)
{
    return (const char *)ring + ring->data_offset + (position & (ring->data_size - 1));
}

/* The thread's own exit is the one other record that can be there. */
static bool has_had_children(const struct perf_event_mmap_page *births)
{
    const struct perf_event_header *first = record_at(births, 0);
    uint64_t head = pz_acquire(&births->data_head);
    return head && (first->type == PERF_RECORD_FORK || head > first->size);
}

void pz_switches_add(struct pz_switches *switches, struct pz_switch_counts *counts)
{
    const struct perf_event_mmap_page *ring = switches->ring;
    uint64_t from = switches->head, to = pz_acquire(&ring->data_head);
    counts->outgrown |= switches->births && has_had_children(switches->births);
    if (from == to)
        return;
    /* Records for leaving and for entering take turns. */
    const struct record *last = record_at(ring, to - sizeof *last);
    bool left = last->header.misc & PERF_RECORD_MISC_SWITCH_OUT;
    counts->switches += ((to - from) / sizeof *last + left) / 2;

    for (uint64_t at = to - pz_min(to - from, ring->data_size); at < to; at += sizeof *last) {
        int cpu = (int)((const struct record *)record_at(ring, at))->cpu;
        counts->migrations += switches->cpu >= 0 && cpu != switches->cpu;
        switches->cpu = cpu;
    }
    counts->overrun |= pz_acquire(&ring->data_head) - from > ring->data_size;
    switches->head = to;
}

void pz_switches_close(struct pz_switches *switches, bool forked)
{
    if (!forked) {
        pz_unmap_event(switches->ring, switches->pages);
        pz_unmap_event(switches->births, 1);
    }
    switches->ring = switches->births = NULL;
}
