/* Opens and reads a thread's default counters, and works out its time off the CPU. */

#include "counters/defaults.h"

#include <errno.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>

#include "counters/usage.h"
#include "support/rseq.h"
#include "support/system.h"

/* The monotonic clock and the CPU clock cannot be read at the same instant, so they seem to
 * disagree, by less than this. */
enum { CLOCK_NOISE_NS = 2000 };

enum { MAX_TRIES = 8, TEST_SLEEPS = 3, TEST_SLEEP_NS = 10000 };

const char *const pz_default_event_names[] = {"task-clock", "page-faults", "context-switches"};

/* A probe watches this word where there is nothing to watch, and so needs no test for NULL. */
static const uint32_t never_changes;

enum pz_default_event pz_default_event_of(const struct pz_event *event)
{
    for (enum pz_default_event candidate = 0; candidate < PZ_DEFAULT_EVENTS; candidate++)
        if (!strcmp(event->name, pz_default_event_names[candidate]))
            return candidate;
    return PZ_DEFAULT_EVENTS;
}

/* Returns 0 or an errno. The self-test runs only until some thread of the process has passed it. */
static int open_rings(struct pz_counters *counters)
{
    static bool passed_self_test;
    for (enum pz_ring_kind kind = 0; kind < PZ_RING_KINDS; kind++) {
        counters->heads[kind] = pz_ring_open(kind);
        if (!counters->heads[kind])
            return errno;
    }
    if (!pz_load(&passed_self_test) && !pz_rings_work(counters->heads))
        return EOPNOTSUPP;
    pz_store(&passed_self_test, true);
    return 0;
}

/* With nothing to count, a change of CPU is all that a probe has to notice. */
static void watch_cpu_number(struct pz_counters *counters)
{
    counters->cpu_word = pz_rseq_cpu_word();
    counters->watchable = counters->cpu_word != NULL;
    if (counters->cpu_word)
        counters->watched[PZ_RING_SWITCHES] = counters->cpu_word;
}

void pz_counters_arm(struct pz_counters *counters)
{
    if (counters->preemption_word)
        counters->seen[PZ_RING_SWITCHES] = pz_rseq_arm(counters->preemption_word);
}

/* Any one sleep could be followed by a preemption, so it takes several in a row to be sure. */
static bool sleeps_change(uint32_t *preemption_word)
{
    for (int sleeps = 0; sleeps < TEST_SLEEPS; sleeps++) {
        uint32_t armed = pz_rseq_arm(preemption_word);
        nanosleep(&(struct timespec){.tv_nsec = TEST_SLEEP_NS}, NULL);
        if (pz_load(preemption_word) == armed)
            return false;
    }
    return true;
}

/* The self-test runs for the first thread only. */
static void watch_preemption(struct pz_counters *counters)
{
    static enum { UNTESTED, SHOWS_SLEEPS, HIDES_SLEEPS } kernel;
    counters->cpu_word = pz_rseq_cpu_word();
    counters->preemption_word = pz_rseq_preemption_word();
    if (!counters->preemption_word)
        return;
    if (pz_load(&kernel) == UNTESTED)
        pz_store(&kernel, sleeps_change(counters->preemption_word) ? SHOWS_SLEEPS : HIDES_SLEEPS);
    counters->shows_sleeps = pz_load(&kernel) == SHOWS_SLEEPS;
    counters->watched[PZ_RING_SWITCHES] = counters->preemption_word;
    pz_counters_arm(counters);
}

/* How many more switches getrusage has counted than the ring has. This is a lower bound, as a
 * switch between the two readings can only make it smaller. */
static int64_t count_switches_not_in_ring(const struct pz_counters *counters)
{
    struct rusage usage;
    if (!counters->heads[PZ_RING_SWITCHES] || !pz_system_thread_usage(&usage))
        return 0;
    uint64_t in_ring =
        pz_load(counters->heads[PZ_RING_SWITCHES]) / pz_ring_stride(PZ_RING_SWITCHES);
    return usage.ru_nvcsw + usage.ru_nivcsw - (int64_t)in_ring;
}

bool pz_counters_were_disabled(struct pz_counters *counters)
{
    int64_t before = counters->switches_not_in_ring;
    int64_t now = count_switches_not_in_ring(counters);
    counters->switches_not_in_ring = pz_max(before, now);
    return now > before;
}

static void watch_rings(struct pz_counters *counters)
{
    /* The low half of a head is enough to show that it has moved. */
    counters->watchable = true;
    for (enum pz_ring_kind kind = 0; kind < PZ_RING_KINDS; kind++)
        counters->watched[kind] = (const uint32_t *)counters->heads[kind];

    /* The starting difference should be exact, so take it again if a switch came in between. Under
     * a tracer, every system call brings a switch. The switches in between are then added, as a
     * difference that is too small would later pass for a ring that has stopped. */
    uint64_t switches_between = 1;
    for (int tries = 0; switches_between && tries < MAX_TRIES; tries++) {
        uint64_t head = pz_load(counters->heads[PZ_RING_SWITCHES]);
        int64_t at_least = count_switches_not_in_ring(counters);
        uint64_t moved = pz_load(counters->heads[PZ_RING_SWITCHES]) - head;
        switches_between = moved / pz_ring_stride(PZ_RING_SWITCHES);
        counters->switches_not_in_ring = at_least + (int64_t)switches_between;
    }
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
    }
    if (source == PZ_SOURCE_PERF_RING)
        watch_rings(counters);
    else if (source == PZ_SOURCE_RUSAGE)
        watch_preemption(counters);
    else
        watch_cpu_number(counters);
    counters->sources[PZ_PAGE_FAULTS] = counters->sources[PZ_CONTEXT_SWITCHES] = (uint8_t)source;

    counters->cpu_read_at_ns = pz_system_monotonic_ns();
    counters->cpu_ns = pz_system_thread_cpu_ns();
    if (counters->cpu_ns > 0 && source != PZ_SOURCE_MISSING)
        counters->sources[PZ_TASK_CLOCK] = PZ_SOURCE_THREAD_CLOCK;
    pz_counters_account(counters, pz_counters_read(counters));
    pz_counters_preempted_ns(counters, 0); /* This only sets its starting point. */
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
        reading.preemptions = (uint64_t)usage.ru_nivcsw;
    }
    return reading;
}

void pz_counters_account(struct pz_counters *counters, struct pz_reading reading)
{
    counters->accounted = reading;
    if (counters->preemption_word)
        return;
    for (enum pz_ring_kind kind = 0; kind < PZ_RING_KINDS; kind++)
        counters->seen[kind] = counters->heads[kind] ? (uint32_t)reading.totals[kind]
                                                     : pz_load(counters->watched[kind]);
}

static struct pz_reading subtract(struct pz_reading reading, struct pz_reading amount)
{
    for (enum pz_ring_kind kind = 0; kind < PZ_RING_KINDS; kind++)
        reading.totals[kind] -= amount.totals[kind];
    return reading;
}

struct pz_reading pz_counters_pending(const struct pz_counters *counters, struct pz_reading reading)
{
    return subtract(reading, counters->accounted);
}

void pz_counters_discard_except(struct pz_counters *counters, struct pz_reading reading,
                                struct pz_reading pending)
{
    pz_counters_account(counters, subtract(reading, pending));
}

bool pz_counters_lost_more_than(const struct pz_counters *counters, int64_t now_ns, int64_t ns)
{
    int64_t cpu_ns = pz_system_thread_cpu_ns();
    int64_t lost_ns = (now_ns - counters->cpu_read_at_ns) - (cpu_ns - counters->cpu_ns);
    return counters->sources[PZ_TASK_CLOCK] && lost_ns > ns + CLOCK_NOISE_NS;
}

bool pz_counters_have_slept(const struct pz_counters *counters)
{
    struct rusage usage;
    uint64_t sleeps_before = counters->switches.whole - counters->switches.part;
    return !pz_system_thread_usage(&usage) || (uint64_t)usage.ru_nvcsw != sleeps_before;
}

/* Between readings a thread is taken to be on the CPU. A reading shows how much time was lost
 * since the one before, but not when:
 *
 *     last reading      probe  probe         now
 *          |-------------|------|-------------|
 *                               |<--- gap --->|
 *
 * A switch can only be in the gap, or an earlier probe would have seen it. Without one, the loss
 * is time stolen by a hypervisor or an interrupt. If the gap cannot hold all of that, it gets only
 * what cannot have fallen before it. */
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
    if (lost_ns > gap_ns)
        lost_ns -= elapsed_ns - gap_ns;
    return lost_ns > CLOCK_NOISE_NS ? lost_ns : 0;
}

/* With no switch, a hypervisor or an interrupt took the time. */
static int64_t share_of(int64_t off_cpu_ns, struct pz_share share)
{
    return share.whole ? (int64_t)((__uint128_t)off_cpu_ns * share.part / share.whole) : off_cpu_ns;
}

int64_t pz_counters_preempted_ns(struct pz_counters *counters, int64_t off_cpu_ns)
{
    struct pz_share before = counters->switches;
    if (counters->heads[PZ_RING_SWITCHES]) {
        counters->switches.whole = counters->accounted.totals[PZ_RING_SWITCHES];
        return share_of(off_cpu_ns, pz_ring_preemption(counters->heads[PZ_RING_SWITCHES],
                                                       before.whole, counters->switches.whole));
    }
    uint64_t switches =
        counters->accounted.totals[PZ_RING_SWITCHES] / pz_ring_stride(PZ_RING_SWITCHES);
    struct pz_share now = counters->switches =
        (struct pz_share){counters->accounted.preemptions, switches};
    return share_of(off_cpu_ns,
                    (struct pz_share){now.part - before.part, now.whole - before.whole});
}
