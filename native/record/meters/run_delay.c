/* Reads a thread's run delay, and keeps the descriptors for that. See run_delay.h. */
#include "record/meters/run_delay.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "record/base/descriptor.h"
#include "support/own_io.h"
#include "support/portability.h"
#include "support/proc_file.h"
#include "support/system.h"

enum {
    MOST_DESCRIPTORS = 48, /* enough for the usual pools of threads, which have up to 40 */
    LIMIT_DIVISOR = 32,    /* They take no more than this share of `ulimit -n`. */
    TEXT_BYTES = 72,
};

static const char path[] = "/proc/thread-self/schedstat";

/* Guarded by the lock. A descriptor that is not lent stays open on the file that it last had. */
static struct loan {
    struct pz_descriptor descriptor;
    const struct pz_thread *borrower;
} loans[MOST_DESCRIPTORS];

void pz_run_delay_open(void)
{
    int64_t count = pz_min(pz_system_max_open_files() / LIMIT_DIVISOR, MOST_DESCRIPTORS);
    int fd = count ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0)
        return;
    struct pz_descriptor *first = &loans[0].descriptor;
    pz_descriptor_keep(first, fd);
    for (int at = 1; at < count && (fd = fcntl(first->fd, F_DUPFD_CLOEXEC, first->fd)) >= 0; at++) {
        loans[at].descriptor = *first;
        loans[at].descriptor.fd = fd;
    }
}

void pz_run_delay_close(void)
{
    for (struct loan *loan = loans; loan < loans + MOST_DESCRIPTORS; loan++) {
        pz_descriptor_close(&loan->descriptor);
        loan->borrower = NULL;
    }
}

void pz_run_delay_join(struct pz_thread *thread)
{
    for (struct loan *loan = loans; loan < loans + MOST_DESCRIPTORS; loan++) {
        if (!loan->borrower && pz_descriptor_reopen(&loan->descriptor, path)) {
            loan->borrower = thread;
            thread->cpu_wait.schedstat = loan->descriptor;
            return;
        }
    }
}

void pz_run_delay_leave(struct pz_thread *thread)
{
    for (struct loan *loan = loans; loan < loans + MOST_DESCRIPTORS; loan++)
        if (loan->borrower == thread)
            loan->borrower = NULL;
    thread->cpu_wait.schedstat.is_kept = false;
}

/* Another thread may stop the recording and close the descriptor at any moment, and that does no
 * harm here. ThreadSanitizer would report it as a race with the C library's fstat(). */
static bool is_still_ours(const struct pz_descriptor *descriptor)
{
    struct stat status;
    return !syscall(SYS_fstat, descriptor->fd, &status) && pz_descriptor_is_of(descriptor, &status);
}

/* Returns false if the program has closed the descriptor, or reused its number.
 *
 * The file begins with the thread's CPU time, which the kernel seldom brings up to date. If that is
 * just what the CPU clock has last given, the file is surely the thread's, and needs no check. */
static bool read_borrowed(const struct pz_thread *thread, char text[TEXT_BYTES])
{
    const struct pz_descriptor *schedstat = &thread->cpu_wait.schedstat;
    long size = schedstat->is_kept ? pz_own_pread(schedstat->fd, text, TEXT_BYTES - 1, 0) : 0;
    if (size <= 0)
        return false;
    text[size] = '\0';
    return strtoll(text, NULL, 10) == thread->fast.counters.cpu_ns || is_still_ours(schedstat);
}

/* The file has the time on a CPU, the run delay, and the number of turns on a CPU. A kernel that
 * does not keep them gives zeros. */
static int64_t parse_run_delay(const char *text)
{
    const char *after_first = strchr(text, ' ');
    return after_first && strcmp(text, "0 0 0\n") ? strtoll(after_first, NULL, 10) : -ENODATA;
}

int64_t pz_run_delay_ns(struct pz_thread *thread)
{
    int saved_errno = errno;
    char text[TEXT_BYTES];
    int64_t result = 0;
    if (!read_borrowed(thread, text)) {
        thread->cpu_wait.schedstat.is_kept = false;
        result = pz_proc_file_read_once(path, text, sizeof text);
    }
    if (result >= 0)
        result = parse_run_delay(text);
    errno = saved_errno;
    return result;
}
