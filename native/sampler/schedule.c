/* Chooses the interval from what the recent ticks have cost, and whom they have cost it. */
#include "sampler/schedule.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sampler/load.h"
#include "support/system.h"

static const double SECOND_NS = 1e9;
static const double SHORTEST_DEFAULT_INTERVAL_NS = 1e6;

/* The sampler's budgets, as shares of one CPU: for time that the program could have used, for time
 * that nothing wanted, and for any time if the user has chosen the rate. */
static const double WANTED_SHARE = 0.01;
static const double IDLE_SHARE = 0.3;
static const double CHOSEN_RATE_SHARE = 0.5;

/* The averages follow about this many ticks. If they followed each call, then the rate would depend
 * on what is being measured. */
enum { AVERAGED_TICKS = 128 };

/* A tick that comes this late stands for no more than a usual one. */
static const int64_t GAP_NS = 100000000;

static struct {
    uint64_t rate;
    int64_t previous_ns, next_ns;
    int64_t cpu_ns; /* the sampler's own, at the end of the last tick */
    uint64_t ticks;
    double cost_ns;     /* the average for a tick */
    double wanted_part; /* the part of the ticks that took time from something */
    cpu_set_t allowed;
    unsigned short random[3];
} schedule;

/* Since Linux 6.12 a thread with a short slice preempts others as it wakes. Without that, it would
 * tend to run just when the program blocks, and so see too many waits. Older kernels ignore this.
 */
static void ask_for_short_slice(void)
{
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t slice_ns, deadline_ns, period_ns;
    } attributes = {.size = sizeof attributes,
                    .policy = SCHED_OTHER,
                    .nice = getpriority(PRIO_PROCESS, 0),
                    .slice_ns = 300000};
    if (syscall(SYS_sched_getscheduler, 0) == SCHED_OTHER)
        syscall(SYS_sched_setattr, 0, &attributes, 0);
}

void pz_schedule_start(uint64_t rate)
{
    schedule.rate = rate;
    schedule.random[1] = (unsigned short)getpid();
    schedule.random[2] = (unsigned short)pz_system_monotonic_ns();
    sched_getaffinity(0, sizeof schedule.allowed, &schedule.allowed);
    ask_for_short_slice();
    /* With slack, the kernel would put a tick off until one of the program's own timers fires. */
    prctl(PR_SET_TIMERSLACK, 1UL, 0UL, 0UL, 0UL);
    pz_load_start();
}

static double mean_interval_ns(void)
{
    if (schedule.rate)
        return pz_max(SECOND_NS / (double)schedule.rate, schedule.cost_ns / CHOSEN_RATE_SHARE);
    double within_budgets_ns =
        schedule.cost_ns * pz_max(1 / IDLE_SHARE, schedule.wanted_part / WANTED_SHARE);
    return pz_max(SHORTEST_DEFAULT_INTERVAL_NS, pz_min(within_budgets_ns, SECOND_NS));
}

/* The jitter keeps the ticks from falling into step with a program that has a period. */
static void choose_next(int64_t now_ns)
{
    schedule.previous_ns = now_ns;
    schedule.next_ns = now_ns + (int64_t)(mean_interval_ns() * (0.5 + erand48(schedule.random)));
}

void pz_schedule_resume(int64_t now_ns)
{
    schedule.cpu_ns = pz_system_thread_cpu_ns();
    choose_next(now_ns);
}

int64_t pz_schedule_next_ns(void) { return schedule.next_ns; }

struct pz_tick pz_schedule_begin_tick(int64_t now_ns)
{
    bool follows_gap = now_ns - schedule.next_ns > GAP_NS;
    int64_t weight_ns = (follows_gap ? schedule.next_ns : now_ns) - schedule.previous_ns;
    return (struct pz_tick){.at_ns = now_ns,
                            .previous_ns = schedule.previous_ns,
                            .weight_ns = (uint32_t)weight_ns,
                            .follows_gap = follows_gap,
                            .cpu = sched_getcpu()};
}

uint32_t pz_schedule_tick_cost_ns(void)
{
    return (uint32_t)pz_min(pz_system_thread_cpu_ns() - schedule.cpu_ns, INT32_MAX);
}

/* The kernel tends to wake a thread where it last ran, even if another CPU is idle. The
 * sampler only moves, and is not bound there, as the program's threads may move too. */
static void leave_cpu(int cpu)
{
    cpu_set_t others = schedule.allowed;
    if (cpu < 0 || cpu >= CPU_SETSIZE)
        return;
    CPU_CLR((size_t)cpu, &others);
    if (CPU_COUNT(&others) && sched_setaffinity(0, sizeof others, &others) == 0)
        sched_setaffinity(0, sizeof schedule.allowed, &schedule.allowed);
}

static void add_to_average(double *average, double value)
{
    *average += (value - *average) / (double)pz_min(schedule.ticks, AVERAGED_TICKS);
}

void pz_schedule_end_tick(const struct pz_tick *tick)
{
    bool is_short_of_cpus = pz_load_is_short_of_cpus(tick->at_ns);
    if (tick->has_displaced && !is_short_of_cpus)
        leave_cpu(tick->cpu);

    /* The first ticks are dear, as all that they see is new. They must not slow the next ones, or a
     * short run would have few samples. So none of them counts for much more than the average. */
    double cost_ns = pz_schedule_tick_cost_ns();
    schedule.cpu_ns += (int64_t)cost_ns;
    schedule.ticks++;
    if (schedule.ticks <= AVERAGED_TICKS)
        cost_ns = pz_min(cost_ns, 2 * schedule.cost_ns + 50000);
    add_to_average(&schedule.cost_ns, cost_ns);
    add_to_average(&schedule.wanted_part, tick->has_displaced || is_short_of_cpus);
    choose_next(tick->at_ns);
}
