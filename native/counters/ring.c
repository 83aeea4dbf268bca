/* Opens and tests the rings of faults and switches, and reads the times of switches. */

#include "counters/ring.h"

#include <sys/mman.h>
#include <time.h>

#include "counters/kernel.h"
#include "support/system.h"

enum {
    RING_PAGES = 1,
    UNSAFE_SWITCHES = 8, /* the oldest of a full ring, which may be overwritten as they are read */
    SHORTEST_SLEEP_NS = 10000,
    LONGEST_SLEEP_NS = 10000000,
};

struct switch_record {
    struct perf_event_header header;
    uint64_t time_ns;
};

/* The start of the mapping that a head lies in. */
static void *ring_of(const uint64_t *head)
{
    return (void *)((uintptr_t)head - offsetof(struct perf_event_mmap_page, data_head));
}

const uint64_t *pz_ring_open(enum pz_ring_kind kind)
{
    struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE};
    if (kind == PZ_RING_FAULTS) {
        attr.config = PERF_COUNT_SW_PAGE_FAULTS;
        attr.sample_period = 1;
    } else {
        attr.config = PERF_COUNT_SW_DUMMY;
        attr.context_switch = 1;
        attr.sample_id_all = 1;
        attr.sample_type = PERF_SAMPLE_TIME;
    }
    const struct perf_event_mmap_page *ring = pz_map_event(attr, 0, -1, RING_PAGES);
    return ring ? (const void *)&ring->data_head : NULL;
}

static bool moved_whole_records(const uint64_t *const heads[], enum pz_ring_kind kind,
                                uint64_t before)
{
    uint64_t moved = pz_load(heads[kind]) - before;
    return moved && moved % pz_ring_stride(kind) == 0;
}

bool pz_rings_work(const uint64_t *const heads[PZ_RING_KINDS])
{
    char *page =
        mmap(NULL, pz_page_bytes(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED)
        return false;
    madvise(page, pz_page_bytes(), MADV_DONTNEED);
    uint64_t before = pz_load(heads[PZ_RING_FAULTS]);
    pz_compiler_barrier();
    *(volatile char *)page = 1;
    pz_compiler_barrier();
    bool counts_faults = moved_whole_records(heads, PZ_RING_FAULTS, before);
    munmap(page, pz_page_bytes());

    /* A short sleep can be over before the thread has left the CPU, so try longer ones. */
    before = pz_load(heads[PZ_RING_SWITCHES]);
    for (long ns = SHORTEST_SLEEP_NS;
         ns <= LONGEST_SLEEP_NS && pz_load(heads[PZ_RING_SWITCHES]) == before; ns *= 10)
        nanosleep(&(struct timespec){.tv_nsec = ns}, NULL);
    return counts_faults && moved_whole_records(heads, PZ_RING_SWITCHES, before);
}

struct pz_share pz_ring_preemption(const uint64_t *head, uint64_t from, uint64_t to)
{
    const char *records = (char *)ring_of(head) + pz_page_bytes();
    uint64_t ring_bytes = RING_PAGES * pz_page_bytes();
    uint64_t stride = pz_ring_stride(PZ_RING_SWITCHES);
    /* The oldest are left out, as a switch during this loop would overwrite them. */
    uint64_t first = to - pz_min(to - from, ring_bytes - UNSAFE_SWITCHES * stride);
    struct pz_share share = {0, 0};
    for (uint64_t at = first; at + stride <= to; at += stride) {
        const struct switch_record *out = (const void *)(records + (at & (ring_bytes - 1)));
        const struct switch_record *in =
            (const void *)(records + ((at + sizeof *out) & (ring_bytes - 1)));
        uint64_t off_cpu_ns = in->time_ns > out->time_ns ? in->time_ns - out->time_ns : 0;
        share.whole += off_cpu_ns;
        share.part += out->header.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT ? off_cpu_ns : 0;
    }
    return share;
}

void pz_ring_disarm(const uint64_t *head)
{
    pz_system_replace_mapping(ring_of(head), (1 + RING_PAGES) * pz_page_bytes());
}

void pz_ring_close(const uint64_t *head) { pz_unmap_event(ring_of(head), RING_PAGES); }
