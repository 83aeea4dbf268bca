/* Samples the task clock in user mode, which needs no privilege and no PMU.
 *
 * An event that is left enabled sets a timer at each context switch, which costs 4 µs in a virtual
 * machine. So an event is enabled for one sample at a time. */
#include "sampler/captures.h"

#include <asm/perf_regs.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "counters/kernel.h"
#include "support/portability.h"
#include "support/system.h"

enum {
    RING_BYTES = 16384,
    STACK_BYTES = RING_BYTES - 256,
    TEST_CAPTURES = 5,
    TEST_CPU_NS = 20000000,
};

/* A sample has the registers in the order of their numbers. */
#if defined(__x86_64__)
#define REGISTERS (1ull << PERF_REG_X86_BP | 1ull << PERF_REG_X86_SP | 1ull << PERF_REG_X86_IP)
#else
#define REGISTERS                                                                                  \
    (1ull << PERF_REG_ARM64_X29 | 1ull << PERF_REG_ARM64_LR | 1ull << PERF_REG_ARM64_SP |          \
     1ull << PERF_REG_ARM64_PC)
#endif

struct sample_record {
    struct perf_event_header header;
    uint64_t time_ns, abi, fp;
#if defined(__aarch64__)
    uint64_t link;
#endif
    uint64_t sp, pc, stack_room;
    char stack[STACK_BYTES];
    uint64_t stack_bytes;
};

struct pz_capture_event {
    int fd;
    struct perf_event_mmap_page *ring;
    uint64_t read_to;    /* the position in the ring of the next record */
    uint64_t enabled_ns; /* the event's count when it was last collected */
    bool has_shot_left;  /* It was disarmed before it fired, and the kernel remembers its limit. */
};

static struct {
    bool is_tested;
    int error;
    int64_t interrupt_ns; /* how long the interrupt of a capture keeps a thread */
    long open_events;
} captures;

static size_t ring_pages(void) { return pz_max(RING_BYTES / pz_page_bytes(), 1); }

/* The recorder's rings come out of the same allowance of locked memory, which is 516 KiB for each
 * CPU. Two events for each CPU take 8% of it. */
static long max_events(void)
{
    static long cpus;
    if (!cpus)
        cpus = pz_max(sysconf(_SC_NPROCESSORS_ONLN), 1);
    return pz_page_bytes() > RING_BYTES ? (cpus + 1) / 2 : 2 * cpus;
}

struct pz_capture_event *pz_capture_open(pid_t tid)
{
    if (captures.open_events >= max_events()) {
        errno = EBUSY;
        return NULL;
    }
    struct pz_capture_event *event = calloc(1, sizeof *event);
    if (!event)
        return NULL;
    captures.open_events++;
    struct perf_event_attr attr = {
        .size = sizeof attr,
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_TASK_CLOCK,
        .sample_period = PZ_CAPTURE_DELAY_NS,
        .sample_type = PERF_SAMPLE_TIME | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
        .sample_regs_user = REGISTERS,
        .sample_stack_user = STACK_BYTES,
        .disabled = 1,
        .exclude_kernel = 1,
        .exclude_hv = 1,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
    };
    event->fd = pz_system_perf_open(&attr, tid, -1, -1);
    if (event->fd >= 0)
        event->ring = pz_map_descriptor(event->fd, ring_pages());
    if (event->ring)
        return event;
    int error = event->fd >= 0 && errno == EPERM ? ENOMEM : errno;
    pz_capture_close(event);
    errno = error;
    return NULL;
}

void pz_capture_close(struct pz_capture_event *event)
{
    if (!event)
        return;
    if (event->ring)
        pz_unmap_event(event->ring, ring_pages());
    if (event->fd >= 0)
        close(event->fd);
    captures.open_events--;
    free(event);
}

bool pz_capture_arm(struct pz_capture_event *event)
{
    int result = event->has_shot_left ? pz_ioctl(event->fd, PERF_EVENT_IOC_ENABLE, NULL)
                                      : pz_ioctl(event->fd, PERF_EVENT_IOC_REFRESH, (void *)1);
    if (result == 0)
        event->has_shot_left = true;
    return result == 0;
}

bool pz_capture_has_fired(const struct pz_capture_event *event)
{
    return pz_acquire(&event->ring->data_head) != event->read_to;
}

static void copy_from_ring(const struct pz_capture_event *event, void *into, size_t bytes)
{
    const char *records = (const char *)event->ring + pz_page_bytes();
    size_t ring_bytes = ring_pages() * pz_page_bytes();
    size_t start = event->read_to % ring_bytes;
    size_t first = pz_min(bytes, ring_bytes - start);
    memcpy(into, records + start, first);
    memcpy((char *)into + first, records, bytes - first);
}

/* The ring can also hold notices that the kernel has throttled the event. */
static bool read_sample(struct pz_capture_event *event, struct sample_record *sample)
{
    bool has_sample = false;
    uint64_t head = pz_acquire(&event->ring->data_head);
    if (head - event->read_to > ring_pages() * pz_page_bytes())
        event->read_to = head;
    while (event->read_to < head) {
        struct perf_event_header header;
        copy_from_ring(event, &header, sizeof header);
        if (header.type == PERF_RECORD_SAMPLE) {
            event->has_shot_left = false;
            copy_from_ring(event, sample, sizeof *sample);
            has_sample = header.size == sizeof *sample && sample->abi == PERF_SAMPLE_REGS_ABI_64;
        }
        event->read_to += pz_max(header.size, sizeof header);
    }
    return has_sample;
}

/* Arming costs about one interrupt. So does each delay that passes while the event is armed. */
static int64_t cost_of(uint64_t armed_ns)
{
    return captures.interrupt_ns * (1 + (int64_t)(armed_ns / PZ_CAPTURE_DELAY_NS));
}

struct pz_capture pz_capture_collect(struct pz_capture_event *event)
{
    /* This interrupts the thread only if the event has not disabled itself by firing. */
    pz_ioctl(event->fd, PERF_EVENT_IOC_DISABLE, NULL);
    uint64_t enabled_ns = event->enabled_ns;
    if (read(event->fd, &enabled_ns, sizeof enabled_ns) != sizeof enabled_ns)
        enabled_ns = event->enabled_ns;
    struct pz_capture capture = {.cost_ns = cost_of(enabled_ns - event->enabled_ns)};
    event->enabled_ns = enabled_ns;

    static struct sample_record sample;
    capture.has_snapshot = read_sample(event, &sample);
    if (capture.has_snapshot) {
        capture.at_ns = (int64_t)sample.time_ns;
        capture.snapshot = (struct pz_snapshot){.pc = sample.pc,
                                                .sp = sample.sp,
                                                .fp = sample.fp,
#if defined(__aarch64__)
                                                .link = sample.link,
#endif
                                                .stack = sample.stack,
                                                .stack_bytes = sample.stack_bytes};
    }
    return capture;
}

/* Returns how long the capture kept this thread from reading the clock, or 0 if none came. */
static int64_t time_own_capture(struct pz_capture_event *event)
{
    int64_t until_cpu_ns = pz_system_thread_cpu_ns() + TEST_CPU_NS;
    int64_t longest_ns = 0;
    if (!pz_capture_arm(event))
        return 0;
    for (bool has_fired = false; !has_fired && pz_system_thread_cpu_ns() < until_cpu_ns;) {
        int64_t last_ns = pz_system_monotonic_ns();
        for (int turn = 0; turn < 10000 && !has_fired; turn++) {
            has_fired = pz_capture_has_fired(event);
            int64_t now_ns = pz_system_monotonic_ns();
            longest_ns = pz_max(longest_ns, now_ns - last_ns);
            last_ns = now_ns;
        }
    }
    return pz_capture_collect(event).has_snapshot ? longest_ns : 0;
}

int pz_captures_test(void)
{
    if (captures.is_tested)
        return captures.error;
    captures.is_tested = true;
    struct pz_capture_event *event = pz_capture_open(0);
    if (!event)
        return captures.error = errno;
    int64_t shortest_ns = INT64_MAX;
    for (int attempt = 0; attempt < TEST_CAPTURES; attempt++) {
        int64_t ns = time_own_capture(event);
        if (ns)
            shortest_ns = pz_min(shortest_ns, ns);
    }
    /* Opening the only event on a machine takes many milliseconds, so this one is left open. */
    event->fd = -1;
    pz_capture_close(event);
    if (shortest_ns == INT64_MAX)
        return captures.error = EOPNOTSUPP;
    captures.interrupt_ns = pz_min(shortest_ns, PZ_CAPTURE_DELAY_NS);
    return 0;
}

int64_t pz_capture_cost_ns(void) { return cost_of(PZ_CAPTURE_DELAY_NS); }
