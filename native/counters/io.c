/* Counts what a thread or a process reads and writes. */

#include "counters/io.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "support/portability.h"
#include "support/text.h"

/* Causes of failure, besides an errno. */
enum {
    ON_ONE_CPU = -1,
    NOT_KEPT = -2,
    NO_PROC = -3,
    NOT_DUMPABLE = -4,
    OTHER_THREAD = -5,
};

enum { TEXT_BYTES = 256 }; /* This holds the whole file, even with counts of 20 digits. */

static const struct {
    const char *start;
    enum pz_resource resource;
} lines[PZ_IO_COUNTS] = {
    [PZ_IO_READ_BYTES] = {"rchar: ", PZ_READ_BYTES},
    [PZ_IO_WRITTEN_BYTES] = {"wchar: ", PZ_WRITTEN_BYTES},
    [PZ_IO_READS] = {"syscr: ", PZ_READ_SYSCALLS},
    [PZ_IO_WRITES] = {"syscw: ", PZ_WRITE_SYSCALLS},
    [PZ_IO_DISK_READ_BYTES] = {"read_bytes: ", PZ_DISK_READ_BYTES},
    [PZ_IO_DISK_WRITTEN_BYTES] = {"write_bytes: ", PZ_DISK_WRITTEN_BYTES},
};

/* Every probe runs this, so it does without strtoull(), which takes several times as long. */
static bool parse(const char *text, uint64_t counts[PZ_IO_COUNTS])
{
    for (enum pz_io_count count = 0; count < PZ_IO_COUNTS; count++) {
        for (const char *expected = lines[count].start; *expected; expected++, text++)
            if (*text != *expected)
                return false;
        uint64_t number = 0;
        for (; *text >= '0' && *text <= '9'; text++)
            number = number * 10 + (uint64_t)(*text - '0');
        if (*text != '\n')
            return false;
        text++;
        counts[count] = number;
    }
    return true;
}

static int cause_of(const struct pz_io_gauge *gauge, int error)
{
    int saved_errno = errno;
    if (error == EACCES && gauge->is_ours && prctl(PR_GET_DUMPABLE) != 1)
        error = NOT_DUMPABLE;
    else if (error == ENOENT && access("/proc/self", F_OK))
        error = NO_PROC;
    else if (error == ENOENT && (gauge->is_ours || access("/proc/self/io", F_OK)))
        error = NOT_KEPT;
    errno = saved_errno;
    return error;
}

/* The kernel counts a read after it has made the text, so the text does not show that read. */
static void subtract_own(const struct pz_io_gauge *gauge, long length,
                         uint64_t counts[PZ_IO_COUNTS])
{
    uint64_t own[PZ_IO_COUNTS];
    pz_own_io_totals(gauge->scope, own);
    own[PZ_IO_READ_BYTES] -= (uint64_t)length;
    own[PZ_IO_READS]--;
    for (enum pz_io_count count = 0; count < PZ_IO_COUNTS; count++)
        counts[count] -= own[count];
}

static int read_counts(struct pz_io_gauge *gauge, uint64_t counts[PZ_IO_COUNTS])
{
    char text[TEXT_BYTES];
    long length = pz_proc_file_read(&gauge->file, gauge->path, text, sizeof text);
    if (length < 0)
        return cause_of(gauge, (int)-length);
    if (!parse(text, counts))
        return NOT_KEPT;
    if (gauge->is_ours)
        subtract_own(gauge, length, counts);
    return 0;
}

/* A sandbox may have the file and count nothing. A real kernel counts the reads of the file itself,
 * and then their number does not seem to go back once the ledger has been subtracted. */
static int check_counting(struct pz_io_gauge *gauge)
{
    uint64_t counts[PZ_IO_COUNTS];
    int error = read_counts(gauge, counts);
    if (!error && (int64_t)(counts[PZ_IO_READS] - gauge->latest[PZ_IO_READS]) < 0)
        return NOT_KEPT;
    return error;
}

int pz_io_gauge_open(struct pz_io_gauge *gauge, const struct pz_target *target)
{
    if (target->cpu >= 0)
        return ON_ONE_CPU;
    *gauge = (struct pz_io_gauge){
        .is_ours = !target->pid || (!target->threads && target->pid == pz_gettid()),
        .scope = target->threads ? PZ_IO_OF_PROCESS : PZ_IO_OF_THREAD,
        .opener = pthread_self(),
    };
    int pid = (int)target->pid;
    if (gauge->is_ours) {
        pz_set_text(gauge->path, target->threads ? "/proc/self/io" : "/proc/thread-self/io");
        pz_own_io_watch(gauge->scope);
    } else if (target->threads) {
        pz_set_text(gauge->path, "/proc/%d/io", pid);
    } else {
        pz_set_text(gauge->path, "/proc/%d/task/%d/io", pid, pid);
    }
    int error = read_counts(gauge, gauge->latest);
    if (!error && gauge->is_ours && !target->threads)
        error = check_counting(gauge);
    if (error)
        pz_io_gauge_close(gauge);
    return error;
}

int pz_io_gauge_read(struct pz_io_gauge *gauge, uint64_t totals[PZ_RESOURCES])
{
    /* A thread's ledger is in its own storage. */
    bool needs_opener = gauge->is_ours && gauge->scope == PZ_IO_OF_THREAD;
    if (needs_opener && !pthread_equal(gauge->opener, pthread_self()))
        return OTHER_THREAD;
    uint64_t counts[PZ_IO_COUNTS];
    int error = read_counts(gauge, counts);
    int error_before = gauge->error;
    gauge->error = error;
    if (error)
        return error;

    /* A count seems to go back while another thread is in the middle of perfzone's own I/O. */
    for (enum pz_io_count count = 0; count < PZ_IO_COUNTS; count++) {
        uint64_t increase = (uint64_t)pz_max((int64_t)(counts[count] - gauge->latest[count]), 0);
        gauge->latest[count] += increase;
        totals[lines[count].resource] += increase;
    }
    /* The first reading after a failure covers more than one interval. */
    return error_before;
}

void pz_io_gauge_close(struct pz_io_gauge *gauge) { pz_proc_file_close(&gauge->file); }

static const char *words_for(int error)
{
    switch (error) {
    case ON_ONE_CPU:
        return "the kernel counts I/O for threads and processes, not for CPUs; leave out the CPU";
    case NOT_KEPT:
        return "this kernel does not count I/O in /proc/self/io; it needs "
               "CONFIG_TASK_IO_ACCOUNTING, and a sandbox such as gVisor does not offer it";
    case NO_PROC:
        return "the counts of I/O come from /proc, which is not mounted here; mount it";
    case NOT_DUMPABLE:
        return "a process that has changed its user, or is otherwise not dumpable, may not open "
               "its own counts of I/O; start it as that user, or call prctl(PR_SET_DUMPABLE, 1)";
    case OTHER_THREAD:
        return "a thread's I/O can be read only by that thread; stop the counters where they were "
               "started, or count the whole process";
    case EACCES:
    case EPERM:
        return "this user may not read that process's counts of I/O; run as its user, or as root";
    case ENOENT:
    case ESRCH:
        return "the process has ended, and its counts of I/O went with it; stop counting sooner, "
               "or start it with `perfzone stat`";
    case EMFILE:
    case ENFILE:
        return "counting I/O would take too many of the program's descriptors; raise `ulimit -n`";
    default:
        return NULL;
    }
}

void pz_io_gauge_explain(int error, char problem[PZ_PROBLEM_BYTES])
{
    const char *words = words_for(error);
    if (words)
        snprintf(problem, PZ_PROBLEM_BYTES, "%s", words);
    else
        snprintf(problem, PZ_PROBLEM_BYTES, "cannot read the counts of I/O in /proc: %s",
                 strerror(error));
}
