/* Reads a thread's `schedstat`, `status` and `stat`. Reading costs far less than opening, so the
 * files are kept open. A file that is kept also fails once its thread has gone, whoever has its id.
 */
#include "sampler/thread_files.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/system.h"

/* A `status` is long if the user is in many groups, or the machine has many CPUs. */
static char text[65536];

static bool read_file(const struct pz_thread_files *files, int *fd, const char *name)
{
    if (*fd < 0) {
        char path[64];
        snprintf(path, sizeof path, "/proc/%d/task/%d/%s", files->pid, files->tid, name);
        *fd = open(path, O_RDONLY | O_CLOEXEC);
    }
    ssize_t size = pread(*fd, text, sizeof text - 1, 0);
    text[pz_max(size, 0)] = '\0';
    return size > 0;
}

struct pz_thread_files pz_thread_files_for(pid_t pid, pid_t tid)
{
    return (struct pz_thread_files){pid, tid, -1, -1, -1};
}

/* Some kernels have no such file, and some fill it with zeros. */
static bool kernel_counts_arrivals(void)
{
    static enum { UNKNOWN, YES, NO } answer;
    if (answer == UNKNOWN) {
        struct pz_thread_files own = pz_thread_files_for(getpid(), getpid());
        bool counts = read_file(&own, &own.schedstat, "schedstat") && !strstr(text, " 0\n");
        pz_thread_files_close(&own);
        answer = counts ? YES : NO;
    }
    return answer == YES;
}

bool pz_read_progress(struct pz_thread_files *files, struct pz_progress *progress)
{
    *progress = (struct pz_progress){0};
    if (!kernel_counts_arrivals()) {
        struct pz_thread_status status;
        if (!pz_read_status(files, &status))
            return false;
        progress->departures = status.blocks + status.preemptions;
        return true;
    }
    if (!read_file(files, &files->schedstat, "schedstat"))
        return false;
    char *at = text;
    progress->cpu_ns = strtoull(at, &at, 10);
    progress->delay_ns = strtoull(at, &at, 10);
    progress->arrivals = strtoull(at, &at, 10);
    return true;
}

/* Returns what follows the label, which is "" if that is missing. */
static const char *field(const char *label)
{
    const char *found = strstr(text, label);
    return found ? found + strlen(label) : "";
}

/* A thread has an id in each namespace from ours down to its own. */
static pid_t innermost_id(const char *ids, pid_t otherwise)
{
    pid_t id = otherwise;
    for (char *end; *ids == '\t'; ids = end) {
        id = (pid_t)strtol(ids + 1, &end, 10);
    }
    return id;
}

bool pz_read_status(struct pz_thread_files *files, struct pz_thread_status *status)
{
    if (!read_file(files, &files->status, "status"))
        return false;
    status->is_runnable = *field("\nState:\t") == 'R';
    status->blocks = strtoull(field("\nvoluntary_ctxt_switches:"), NULL, 10);
    status->preemptions = strtoull(field("\nnonvoluntary_ctxt_switches:"), NULL, 10);
    status->own_tid = innermost_id(field("\nNSpid:"), files->tid);
    const char *name = field("Name:\t");
    snprintf(status->name, sizeof status->name, "%.*s", (int)strcspn(name, "\n"), name);
    return true;
}

bool pz_read_placement(struct pz_thread_files *files, struct pz_placement *placement)
{
    enum { STATE_FIELD = 3, PROCESSOR_FIELD = 39 };
    if (!read_file(files, &files->stat, "stat"))
        return false;
    /* The second field is the name, which may itself hold spaces and brackets. */
    const char *at = strrchr(text, ')');
    if (!at || !at[1] || at[2] == 'Z')
        return false;
    at++;
    placement->is_runnable = at[1] == 'R';
    for (int number = STATE_FIELD; at && number < PROCESSOR_FIELD; number++)
        at = strchr(at + 1, ' ');
    placement->cpu = at ? atoi(at) : -1;
    return true;
}

/* The kernel gives out the lowest number that is free, so a high one means that many are open. */
bool pz_is_descriptor_scarce(int fd)
{
    static int64_t limit;
    if (!limit)
        limit = pz_system_max_open_files();
    return fd >= limit / 2;
}

bool pz_thread_files_are_too_many(const struct pz_thread_files *files)
{
    return pz_is_descriptor_scarce(pz_max(files->schedstat, pz_max(files->status, files->stat)));
}

static void close_file(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

void pz_thread_files_close(struct pz_thread_files *files)
{
    close_file(&files->schedstat);
    close_file(&files->status);
    close_file(&files->stat);
}
