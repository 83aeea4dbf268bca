/* Counts how far a thread or a process raises the process's peak resident size.
 *
 * One getrusage gives the peak and the thread's faults, and mostly shows that there is nothing to
 * give the thread. Otherwise the thread makes a *survey*, which reads the whole process's faults
 * too, and takes its share of the growth (peak_share.h).
 *
 * getrusage's peak survives exec, so it starts at the size of whatever launched the program. Until
 * the program outgrows that, the true peak is *masked*, and a survey reads it from /proc. */

#include "counters/peak_rss.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "counters/peak_share.h"
#include "counters/usage.h"
#include "support/portability.h"
#include "support/proc_file.h"
#include "support/system.h"
#include "support/text.h"

/* Causes of failure, besides an errno. */
enum { ON_ONE_CPU = -1, NOT_KEPT = -2, NO_PROC = -3, OTHER_THREAD = -4 };

enum {
    KIB = 1024,
    STATUS_BYTES = 2048, /* The peak comes this early in the file, unless a user has many groups. */
    /* A survey is also made from time to time, so that what other threads did long ago does not
     * dilute a thread's share. Those surveys take one part in this many of its time, at most. */
    SURVEY_TIME_RATIO = 200,
    MIN_SURVEY_GAP_NS = 1000000,
    MAX_SURVEY_GAP_NS = 20000000,
};

/* Each of these is read and written atomically. */
static struct {
    pid_t pid; /* of the process that the rest are about */
    /* getrusage's peak when it was found to be masked, or 0 if it is not. */
    uint64_t mask_bytes;
    /* The first peak that was seen, plus all the growth that threads have been given. It never
     * passes the peak, so no growth is given twice. */
    uint64_t given_up_to;
} process;

/* All the gauges of a thread share this, so that each of them sees all of the thread's growth. */
struct thread_growth {
    pid_t pid;
    uint64_t bytes; /* all that the thread has been given */
    uint64_t owed;  /* its share that has yet to be added to that */
    uint64_t faults_at_reading;
    uint64_t peak, faults; /* when its growth was last settled */
    uint64_t faults_at_survey, process_faults_at_survey;
    int64_t survey_due_ns;
};

static _Thread_local struct thread_growth this_thread;

static uint64_t faults_of(const struct rusage *usage)
{
    return (uint64_t)(usage->ru_minflt + usage->ru_majflt);
}

static uint64_t peak_of(const struct rusage *usage) { return (uint64_t)usage->ru_maxrss * KIB; }

static bool is_masked(const struct rusage *usage)
{
    return peak_of(usage) <= pz_load(&process.mask_bytes);
}

/* Reads the peak of a process from /proc. A pid of 0 is this one. */
static int read_status(pid_t pid, uint64_t *peak)
{
    static const char field[] = "\nVmHWM:";
    char path[32] = "/proc/thread-self/status";
    if (pid)
        pz_set_text(path, "/proc/%d/status", (int)pid);
    char text[STATUS_BYTES];
    long length = pz_proc_file_read_once(path, text, sizeof text);
    if (length < 0)
        return length == -ENOENT && !pid ? NO_PROC : (int)-length;
    const char *line = strstr(text, field);
    if (!line || !strchr(line + 1, '\n'))
        return pid ? ESRCH : NOT_KEPT; /* A process that has ended has no memory to describe. */
    *peak = strtoull(line + strlen(field), NULL, 10) * KIB;
    return 0;
}

/* Brings this process's peak and its number of faults up to date. Without a new fault, there is no
 * need to look at the peak. */
static int update_process(uint64_t *peak, uint64_t *faults)
{
    struct rusage usage;
    if (getrusage(RUSAGE_SELF, &usage))
        return NOT_KEPT;
    if (faults_of(&usage) == *faults)
        return 0;
    int error = 0;
    if (is_masked(&usage))
        error = read_status(0, peak);
    else
        *peak = peak_of(&usage);
    if (!error)
        *faults = faults_of(&usage);
    return error;
}

/* Looks at the process for the first time, unless that has been done. A forked child has a peak of
 * its own. Threads may do this at once, and then find much the same. */
static int meet_process(void)
{
    if (!pz_usage_works())
        return NOT_KEPT;
    if (pz_acquire(&process.pid) == getpid())
        return 0;
    struct rusage usage = {0};
    uint64_t peak;
    pz_system_thread_usage(&usage);
    int error = read_status(0, &peak);
    if (error)
        return error;
    pz_store(&process.mask_bytes, peak < peak_of(&usage) ? peak_of(&usage) : 0);
    pz_store(&process.given_up_to, peak);
    pz_release(&process.pid, getpid());
    return 0;
}

/* Returns as much of `wanted` as no thread has been given yet. */
static uint64_t claim(uint64_t wanted, uint64_t peak)
{
    uint64_t given_up_to = pz_load(&process.given_up_to);
    uint64_t claimed;
    do
        claimed = peak > given_up_to ? pz_min(wanted, peak - given_up_to) : 0;
    while (claimed &&
           !__atomic_compare_exchange_n(&process.given_up_to, &given_up_to, given_up_to + claimed,
                                        false, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
    return claimed;
}

/* The peak that the kernel shows can fall: by a batch, or when a program resets it. */
static void settle(struct thread_growth *thread, uint64_t peak, uint64_t faults)
{
    thread->peak = pz_max(thread->peak, peak);
    thread->faults = faults;
}

/* `interval` has the thread's allocations, and this fills in the rest. */
static int survey(struct thread_growth *thread, const struct rusage *own,
                  struct pz_peak_interval interval)
{
    int64_t start_ns = pz_system_monotonic_ns();
    uint64_t peak = thread->peak, process_faults = thread->process_faults_at_survey;
    int error = update_process(&peak, &process_faults);
    if (error)
        return error;
    uint64_t own_since = faults_of(own) - thread->faults_at_survey;
    uint64_t all_since = process_faults - thread->process_faults_at_survey;
    interval.own_faults = faults_of(own) - thread->faults;
    interval.other_faults = all_since > own_since ? all_since - own_since : 0;
    interval.growth_bytes = peak > thread->peak ? peak - thread->peak : 0;
    thread->owed += claim(pz_peak_share(&interval, pz_page_bytes()), peak);

    settle(thread, peak, faults_of(own));
    thread->faults_at_survey = faults_of(own);
    thread->process_faults_at_survey = process_faults;
    int64_t gap_ns = (pz_system_monotonic_ns() - start_ns) * SURVEY_TIME_RATIO;
    thread->survey_due_ns = start_ns + pz_min(pz_max(gap_ns, MIN_SURVEY_GAP_NS), MAX_SURVEY_GAP_NS);
    return 0;
}

static bool needs_survey(const struct thread_growth *thread, const struct rusage *usage)
{
    uint64_t faults = faults_of(usage) - thread->faults;
    if (pz_system_monotonic_ns() >= thread->survey_due_ns)
        return true;
    /* Reading /proc takes too long to be done for less than the kernel's own resolution. */
    if (is_masked(usage))
        return faults >= PZ_RSS_BATCH_PAGES;
    return faults && peak_of(usage) > thread->peak;
}

/* Gives the calling thread its growth. Without a fault since its last reading it gets none yet, so
 * that growth which was settled late does not go to an empty call. */
static int update_thread(struct thread_growth *thread, struct pz_peak_interval interval)
{
    struct rusage usage;
    if (!pz_system_thread_usage(&usage))
        return NOT_KEPT;
    int error = 0;
    if (needs_survey(thread, &usage))
        error = survey(thread, &usage, interval);
    else if (!is_masked(&usage))
        settle(thread, peak_of(&usage), faults_of(&usage));
    if (faults_of(&usage) != thread->faults_at_reading) {
        thread->faults_at_reading = faults_of(&usage);
        thread->bytes += thread->owed;
        thread->owed = 0;
    }
    return error;
}

/* Gives the thread nothing for what came before. */
static int meet_thread(void)
{
    if (this_thread.pid == getpid())
        return 0;
    struct rusage usage = {0};
    pz_system_thread_usage(&usage);
    this_thread =
        (struct thread_growth){.faults_at_reading = faults_of(&usage), .faults = faults_of(&usage)};
    int error = survey(&this_thread, &usage, (struct pz_peak_interval){0});
    if (!error)
        this_thread.pid = getpid();
    return error;
}

/* Reads the number that `latest` follows. */
static int read_target(struct pz_peak_rss_gauge *gauge, struct pz_peak_interval interval,
                       uint64_t *bytes)
{
    if (gauge->target.pid)
        return read_status(gauge->target.pid, bytes);
    if (gauge->target.threads) {
        *bytes = gauge->latest;
        return update_process(bytes, &gauge->process_faults);
    }
    if (!pthread_equal(gauge->opener, pthread_self()))
        return OTHER_THREAD;
    int error = update_thread(&this_thread, interval);
    *bytes = this_thread.bytes;
    return error;
}

int pz_peak_rss_gauge_open(struct pz_peak_rss_gauge *gauge, const struct pz_target *target)
{
    *gauge = (struct pz_peak_rss_gauge){.target = *target, .opener = pthread_self()};
    if (target->cpu >= 0)
        return ON_ONE_CPU;
    if (!target->threads && target->pid == pz_gettid())
        gauge->target.pid = 0;
    if (!target->threads && gauge->target.pid)
        return OTHER_THREAD;
    int error = gauge->target.pid ? 0 : meet_process();
    if (!error && !target->threads)
        error = meet_thread();
    return error ? error : read_target(gauge, (struct pz_peak_interval){0}, &gauge->latest);
}

int pz_peak_rss_gauge_read(struct pz_peak_rss_gauge *gauge, uint64_t totals[PZ_RESOURCES])
{
    struct pz_peak_interval interval = {
        .allocated_bytes = totals[PZ_ALLOCATED_BYTES] - gauge->allocated_bytes,
        .allocations = totals[PZ_ALLOCATIONS] - gauge->allocations,
    };
    gauge->allocated_bytes = totals[PZ_ALLOCATED_BYTES];
    gauge->allocations = totals[PZ_ALLOCATIONS];
    uint64_t bytes;
    int error = read_target(gauge, interval, &bytes);
    int error_before = gauge->error;
    gauge->error = error;
    if (error)
        return error;
    if (bytes > gauge->latest) {
        totals[PZ_PEAK_RSS_GROWTH] += bytes - gauge->latest;
        gauge->latest = bytes;
    }
    /* The first reading after a failure covers more than one interval. */
    return error_before;
}

void pz_peak_rss_gauge_close(struct pz_peak_rss_gauge *gauge) { (void)gauge; }

static const char *words_for(int error)
{
    switch (error) {
    case ON_ONE_CPU:
        return "the peak resident size belongs to a process, not to a CPU; leave out the CPU";
    case NOT_KEPT:
        return "this kernel does not give the peak resident size and each thread's page faults, as "
               "in a sandbox such as gVisor";
    case NO_PROC:
        return "the peak resident size comes from /proc, which is not mounted here; mount it";
    case OTHER_THREAD:
        return "a thread's part of the peak resident size can be read only by that thread; count "
               "the whole process";
    case ENOENT:
    case ESRCH:
        return "the process has ended, and its peak resident size went with it; stop counting "
               "sooner, or start it with `perfzone stat`";
    case EMFILE:
    case ENFILE:
        return "no descriptor was free to read the peak resident size; raise `ulimit -n`";
    default:
        return NULL;
    }
}

void pz_peak_rss_gauge_explain(int error, char problem[PZ_PROBLEM_BYTES])
{
    const char *words = words_for(error);
    if (words)
        snprintf(problem, PZ_PROBLEM_BYTES, "%s", words);
    else
        snprintf(problem, PZ_PROBLEM_BYTES, "cannot read the peak resident size in /proc: %s",
                 strerror(error));
}
