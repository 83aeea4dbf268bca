#include "counters/ring.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <stddef.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "support/system.h"

static size_t page_bytes(void) { return (size_t)sysconf(_SC_PAGESIZE); }

/* The control page and one page of records. */
static size_t ring_bytes(void) { return 2 * page_bytes(); }

static void *ring_of(const uint64_t *head)
{
    return (void *)((uintptr_t)head - offsetof(struct perf_event_mmap_page, data_head));
}

const uint64_t *pz_ring_open(enum pz_ring_kind kind)
{
    struct perf_event_attr attr = {
        .size = sizeof attr,
        .type = PERF_TYPE_SOFTWARE,
        .config = kind == PZ_RING_FAULTS ? PERF_COUNT_SW_PAGE_FAULTS : PERF_COUNT_SW_DUMMY,
        .sample_period = kind == PZ_RING_FAULTS,
        .context_switch = kind == PZ_RING_SWITCHES,
        .exclude_kernel = 1,
        .exclude_hv = 1,
        /* Nobody polls the ring, so ask for as few wake-ups as the kernel allows. */
        .watermark = 1,
        .wakeup_watermark = (uint32_t)page_bytes(),
    };
    int fd = pz_system_perf_open(&attr);
    if (fd < 0)
        return NULL;
    char *ring = mmap(NULL, ring_bytes(), PROT_READ, MAP_SHARED, fd, 0);
    int error = errno;
    close(fd); /* the mapping keeps the event alive */
    if (ring == MAP_FAILED) {
        errno = error;
        return NULL;
    }
    const uint64_t *head = (void *)(ring + offsetof(struct perf_event_mmap_page, data_head));
    (void)*(const volatile uint64_t *)head; /* older kernels map the page on first use */
    return head;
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
        mmap(NULL, page_bytes(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED)
        return false;
    madvise(page, page_bytes(), MADV_DONTNEED);
    uint64_t before = pz_load(heads[PZ_RING_FAULTS]);
    pz_compiler_barrier();
    *(volatile char *)page = 1;
    pz_compiler_barrier();
    bool counts_faults = moved_whole_records(heads, PZ_RING_FAULTS, before);
    munmap(page, page_bytes());

    /* A short sleep can be over before the thread has left the CPU. */
    before = pz_load(heads[PZ_RING_SWITCHES]);
    for (long ns = 10000; ns <= 10000000 && pz_load(heads[PZ_RING_SWITCHES]) == before; ns *= 10)
        nanosleep(&(struct timespec){.tv_nsec = ns}, NULL);
    return counts_faults && moved_whole_records(heads, PZ_RING_SWITCHES, before);
}

void pz_ring_disarm(const uint64_t *head) { pz_system_blank(ring_of(head), ring_bytes()); }

void pz_ring_close(const uint64_t *head) { munmap(ring_of(head), ring_bytes()); }
