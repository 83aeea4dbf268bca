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
        .sample_id_all = kind == PZ_RING_SWITCHES,
        .sample_type = kind == PZ_RING_SWITCHES ? PERF_SAMPLE_TIME : 0,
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

struct pz_share pz_ring_preemption(const uint64_t *head, uint64_t from, uint64_t to)
{
    const struct {
        struct perf_event_header header;
        uint64_t time_ns;
    } *out, *in;
    const char *records = (char *)ring_of(head) + pz_page_bytes();
    uint64_t bytes = RING_PAGES * pz_page_bytes(), stride = pz_ring_stride(PZ_RING_SWITCHES);
    struct pz_share share = {0, 0};
    /* The oldest are left out, as a switch during this loop would overwrite them. */
    for (uint64_t at = to - pz_min(to - from, bytes - 8 * stride); at + stride <= to;
         at += stride) {
        out = (const void *)(records + (at & (bytes - 1)));
        in = (const void *)(records + ((at + sizeof *out) & (bytes - 1)));
        uint64_t ns = in->time_ns > out->time_ns ? in->time_ns - out->time_ns : 0;
        share.whole += ns;
        share.part += out->header.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT ? ns : 0;
    }
    return share;
}

void pz_ring_disarm(const uint64_t *head)
{
    pz_system_blank(ring_of(head), (1 + RING_PAGES) * pz_page_bytes());
}

void pz_ring_close(const uint64_t *head) { pz_unmap_event(ring_of(head), RING_PAGES); }
