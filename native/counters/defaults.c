#include "counters/defaults.h"

#include <errno.h>
#include <string.h>
#include <sys/resource.h>

#include "counters/usage.h"
#include "support/system.h"

/* The two clocks cannot be read at the same instant; they disagree by less than this. */
enum { CLOCK_NOISE_NS = 2000 };

const char *const pz_default_event_names[] = {"task-clock", "page-faults", "context-switches"};

static const uint32_t never_changes;

enum pz_default_event pz_default_event_of(const struct pz_event *event)
{
    enum pz_default_event same = 0;
    while (same < PZ_DEFAULT_EVENTS && strcmp(event->name, pz_default_event_names[same]))
        same++;
    return same;
}

static int open_rings(struct pz_counters *counters)
{
    static bool proven;
    for (enum pz_ring_kind kind = 0; kind < PZ_RING_KINDS; kind++)
        if (!(counters->heads[kind] = pz_ring_open(kind)))
            return errno;
    if (!pz_load(&proven) && !pz_rings_work(counters->heads))
        return EOPNOTSUPP;
    pz_store(&proven, true);
    return 0;
}

static void watch_cpu_number(struct pz_counters *counters)
{
    const uint32_t *cpu = pz_system_cpu_word();
    counters->watchable = cpu;
    if (cpu)
        counters->watched[PZ_RING_SWITCHES] = cpu;
}

/* At most the truth: a switch between the two readings can only make it smaller. */
static int64_t unrung_switches(const struct pz_counters *counters)
{
    struct rusage usage;
    if (!counters->heads[PZ_RING_SWITCHES] || !pz_system_thread_usage(&usage))
        return 0;
    uint64_t rung = pz_load(counters->heads[PZ_RING_SWITCHES]) / pz_ring_stride(PZ_RING_SWITCHES);
    return usage.ru_nvcsw + usage.ru_nivcsw - (int64_t)rung;
}

bool pz_counters_were_disabled(struct pz_counters *counters)
{
    int64_t before = counters->unrung_switches, now = unrung_switches(counters);
    counters->unrung_switches = pz_max(before, now);
    return now > before;
}

int pz_counters_open(struct pz_counters *counters, bool wanted)
{
    pz_counters_close(counters, false);
    if (!wanted) {
        watch_cpu_number(counters);
        return 0;
    }

    enum pz_source source = PZ_SOURCE_PERF_RING;
    int error = open_rings(counters);
    if (error) {
        pz_counters_close(counters, false);
        source = pz_usage_works() ? PZ_SOURCE_RUSAGE : PZ_SOURCE_MISSING;
    } else {
        counters->watchable = true;
        for (enum pz_ring_kind kind = 0; kind < PZ_RING_KINDS; kind++)
            counters->watched[kind] = (const uint32_t *)counters->heads[kind]; /* the low half */
        for (uint64_t head = UINT64_MAX; head != pz_load(counters->heads[PZ_RING_SWITCHES]);) {
            head = pz_load(counters->heads[PZ_RING_SWITCHES]);
            counters->unrung_switches = unrung_switches(counters);
        }
    }
    counters->sources[PZ_PAGE_FAULTS] = counters->sources[PZ_CONTEXT_SWITCHES] = (uint8_t)source;

    counters->cpu_read_at_ns = pz_system_monotonic_ns();
    counters->cpu_ns = pz_system_thread_cpu_ns();
    if (counters->cpu_ns > 0 && source != PZ_SOURCE_MISSING)
        counters->sources[PZ_TASK_CLOCK] = PZ_SOURCE_THREAD_CLOCK;
    pz_counters_account(counters, pz_counters_read(counters));
    pz_counters_preempted_ns(counters, 0);
    return error;
}

void pz_counters_disarm(const struct pz_counters *counters)
{
    for (enum pz_ring_kind kind = 0; kind < PZ_RING_KINDS; kind++)
        if (counters->heads[kind])
            pz_ring_disarm(counters->heads[kind]);
}

void pz_counters_close(struct pz_counters *counters, bool forked)
{
    for (enum pz_ring_kind kind = 0; kind < PZ_RING_KINDS; kind++)
        if (counters->heads[kind] && !forked)
            pz_ring_close(counters->heads[kind]);
    *counters = (struct pz_counters){.watched = {&never_changes, &never_changes}};
}

struct pz_reading pz_counters_read(const struct pz_counters *counters)
{
    struct pz_reading reading = counters->accounted;
    struct rusage usage;
    if (counters->sources[PZ_PAGE_FAULTS] == PZ_SOURCE_PERF_RING) {
        for (enum pz_ring_kind kind = 0; kind < PZ_RING_KINDS; kind++)
            reading.totals[kind] = pz_load(counters->heads[kind]);
    } else if (counters->sources[PZ_PAGE_FAULTS] && pz_system_thread_usage(&usage)) {
        reading.totals[PZ_RING_FAULTS] =
            (uint64_t)(usage.ru_minflt + usage.ru_majflt) * pz_ring_stride(PZ_RING_FAULTS);
        reading.totals[PZ_RING_SWITCHES] =
            (uint64_t)(usage.ru_nvcsw + usage.ru_nivcsw) * pz_ring_stride(PZ_RING_SWITCHES);
    }
    return reading;
}

void pz_counters_account(struct pz_counters *counters, struct pz_reading reading)
{
    counters->accounted = reading;
    for (enum pz_ring_kind kind = 0; kind < PZ_RING_KINDS; kind++)
        counters->seen[kind] = counters->heads[kind] ? (uint32_t)reading.totals[kind]
                                                     : pz_load(counters->watched[kind]);
}

static struct pz_reading read_less(const struct pz_counters *counters, struct pz_reading less)
{
    struct pz_reading reading = pz_counters_read(counters);
    for (enum pz_ring_kind kind = 0; kind < PZ_RING_KINDS; kind++)
        reading.totals[kind] -= less.totals[kind];
    return reading;
}

struct pz_reading pz_counters_pending(const struct pz_counters *counters)
{
    return read_less(counters, counters->accounted);
}

void pz_counters_disown(struct pz_counters *counters, struct pz_reading pending)
{
    pz_counters_account(counters, read_less(counters, pending));
}

/* Between readings a thread is taken to be on the CPU. A reading shows how much time was lost
 * since the one before, but not when:
 *
 *     last reading      edge   edge          now
 *          |-------------|------|-------------|
 *                               |<--- gap --->|
 *
 * A switch can only be in the gap, or an earlier edge would have seen it. Without one, the loss is
 * time stolen by a hypervisor or an interrupt, and is believed only if the gap can hold it. */
int64_t pz_counters_off_cpu_ns(struct pz_counters *counters, int64_t now_ns,
                               int64_t previous_probe_ns, bool switched)
{
    int64_t gap_ns = now_ns - pz_max(previous_probe_ns, counters->cpu_read_at_ns);
    int64_t elapsed_ns = now_ns - counters->cpu_read_at_ns;
    counters->cpu_read_at_ns = now_ns;
    if (!counters->sources[PZ_TASK_CLOCK])
        return 0;

    int64_t cpu_ns = pz_system_thread_cpu_ns();
    int64_t lost_ns = elapsed_ns - (cpu_ns - counters->cpu_ns);
    counters->cpu_ns = cpu_ns;
    if (switched)
        return pz_max(0, pz_min(lost_ns, gap_ns));
    return lost_ns > CLOCK_NOISE_NS && lost_ns <= gap_ns ? lost_ns : 0;
}

/* getrusage gives no times, so there the switches' numbers stand in for them. */
int64_t pz_counters_preempted_ns(struct pz_counters *counters, int64_t off_cpu_ns)
{
    struct pz_share before = counters->switches, share = {0, 0};
    struct rusage usage;
    if (counters->heads[PZ_RING_SWITCHES]) {
        counters->switches.whole = counters->accounted.totals[PZ_RING_SWITCHES];
        share = pz_ring_preemption(counters->heads[PZ_RING_SWITCHES], before.whole,
                                   counters->switches.whole);
    } else if (pz_system_thread_usage(&usage)) {
        counters->switches = (struct pz_share){(uint64_t)usage.ru_nivcsw,
                                               (uint64_t)(usage.ru_nivcsw + usage.ru_nvcsw)};
        share = (struct pz_share){counters->switches.part - before.part,
                                  counters->switches.whole - before.whole};
    }
    /* With no switch, a hypervisor or an interrupt took the time. */
    return share.whole ? (int64_t)((__uint128_t)off_cpu_ns * share.part / share.whole) : off_cpu_ns;
}
