#include "counters/ring.h"

#include <sys/mman.h>
#include <time.h>

#include "counters/kernel.h"
#include "support/system.h"

enum { RING_PAGES = 1 };

static void *ring_of(const uint64_t *head)
{
    return (void *)((uintptr_t)head - offsetof(struct perf_event_mmap_page, data_head));
}

const uint64_t *pz_ring_open(enum pz_ring_kind kind)
{
    struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE,
        .config = kind == PZ_RING_FAULTS ? PERF_COUNT_SW_PAGE_FAULTS : PERF_COUNT_SW_DUMMY,
        .sample_period = kind == PZ_RING_FAULTS,
        .context_switch = kind == PZ_RING_SWITCHES,
    };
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

    /* A short sleep can be over before the thread has left the CPU. */
    before = pz_load(heads[PZ_RING_SWITCHES]);
    for (long ns = 10000; ns <= 10000000 && pz_load(heads[PZ_RING_SWITCHES]) == before; ns *= 10)
        nanosleep(&(struct timespec){.tv_nsec = ns}, NULL);
    return counts_faults && moved_whole_records(heads, PZ_RING_SWITCHES, before);
}

void pz_ring_disarm(const uint64_t *head)
{
    pz_system_blank(ring_of(head), (1 + RING_PAGES) * pz_page_bytes());
}

void pz_ring_close(const uint64_t *head) { pz_unmap_event(ring_of(head), RING_PAGES); }
