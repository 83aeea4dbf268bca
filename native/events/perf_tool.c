/* Asks an installed perf, which has the vendors' own tables. Its one stable way to answer is to
 * print the attributes that it would open. */

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "events/sources.h"
#include "support/text.h"

enum { OUTPUT_BYTES = 1 << 18, PATIENCE_MS = 10000 };

/* perf takes other characters for wildcards and tracepoints, and these endings for BPF programs. */
static bool is_plain_name(const char *name)
{
    const char *at = name;
    while (isalnum((unsigned char)*at) || (at > name && *at && strchr("_.-", *at)))
        at++;
    return !*at && at - name > 2 && strcmp(at - 2, ".c") && strcmp(at - 2, ".o");
}

/* perf and its child must not join the recording. */
static char **environment_for_perf(void)
{
    size_t count = 0, kept = 0;
    while (environ && environ[count])
        count++;
    char **copy = calloc(count + 1, sizeof *copy);
    for (size_t at = 0; copy && at < count; at++)
        if (!pz_after(environ[at], "PERFZONE_") && !pz_after(environ[at], "LD_PRELOAD="))
            copy[kept++] = environ[at];
    return copy;
}

static pid_t start_perf(const char *name, int output)
{
    const char *arguments[] = {"perf", "stat", "-vv", "-e", name, "true", NULL};
    char **environment = environment_for_perf();
    posix_spawn_file_actions_t actions;
    pid_t pid = 0;
    if (environment && !posix_spawn_file_actions_init(&actions)) {
        if (posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO) ||
            posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO) ||
            posix_spawnp(&pid, "perf", &actions, NULL, (char **)(uintptr_t)arguments, environment))
            pid = 0;
        posix_spawn_file_actions_destroy(&actions);
    }
    free(environment);
    return pid;
}

static void run_perf(const char *name, char *text)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        return;
    pid_t pid = start_perf(name, ends[1]);
    close(ends[1]);
    ssize_t got = -1;
    for (size_t used = 0; pid && got && used < OUTPUT_BYTES - 1; used += (size_t)pz_max(got, 0)) {
        int ready = poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, PATIENCE_MS);
        got = ready > 0 ? read(ends[0], text + used, OUTPUT_BYTES - 1 - used) : -1;
        if (!ready || (got < 0 && errno != EINTR))
            break;
    }
    close(ends[0]);
    if (pid && got)
        kill(pid, SIGKILL);
    while (pid && waitpid(pid, NULL, 0) < 0 && errno == EINTR)
        continue;
}

/* perf leaves out a field that is 0. */
static uint64_t field(const char *attributes, const char *heading)
{
    const char *at = strstr(attributes, heading);
    return at ? strtoull(at + strlen(heading), NULL, 0) : 0;
}

static void take_attributes(struct pz_event *event, const char *attributes)
{
    struct pz_encoding encoding = {(uint32_t)field(attributes, "\n  type "),
                                   .config = {field(attributes, "\n  config "),
                                              field(attributes, "config1 }"),
                                              field(attributes, "config2 }")}};
    /* It also prints its own probes of the kernel, which it has no need to read. */
    if (strstr(attributes, "\n  read_format ") && encoding.type != PERF_TYPE_SOFTWARE)
        pz_event_encode(event, encoding);
}

bool pz_find_in_perf(struct pz_event *event, const char *name)
{
    char *text = is_plain_name(name) ? calloc(1, OUTPUT_BYTES) : NULL;
    if (!text)
        return false;
    run_perf(name, text);
    pz_set_text(event->name, "%s", name);
    for (char *at = text, *end;
         (at = strstr(at, "perf_event_attr:")) && (end = strstr(at, "\n---")); at = end + 1) {
        *end = '\0';
        take_attributes(event, at);
    }
    free(text);
    return event->encoding_count;
}
