/* Looks up an event by running an installed perf, which has the vendors' own tables. Its one stable
 * way to answer is to print the attributes that it would open. */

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

#include "events/pmus.h"
#include "events/sources.h"
#include "support/text.h"

enum { OUTPUT_BYTES = 1 << 18, TIMEOUT_MS = 10000 };

/* Whether perf would take this for nothing but an event's name. It takes other characters for
 * wildcards and tracepoints, and the endings .c and .o for BPF programs. */
static bool is_plain_name(const char *name)
{
    size_t length = strlen(name);
    if (length <= 2 || !isalnum((unsigned char)name[0]))
        return false;
    for (const char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("_.-", *at))
            return false;
    const char *ending = name + length - 2;
    return strcmp(ending, ".c") && strcmp(ending, ".o");
}

/* Returns a copy of the environment without the variables that would have perf and its child join
 * the recording, or NULL without memory. The caller frees the array, but not its strings. */
static char **environment_for_perf(void)
{
    size_t count = 0, kept = 0;
    while (environ && environ[count])
        count++;
    char **copy = calloc(count + 1, sizeof *copy);
    if (!copy)
        return NULL;
    for (size_t at = 0; at < count; at++)
        if (!pz_skip_prefix(environ[at], "PERFZONE_") &&
            !pz_skip_prefix(environ[at], "LD_PRELOAD="))
            copy[kept++] = environ[at];
    return copy;
}

/* Starts perf with both of its streams going to `output`. Returns its pid, or 0 if it cannot. */
static pid_t start_perf(const char *name, int output)
{
    const char *arguments[] = {"perf", "stat", "-vv", "-e", name, "true", NULL};
    char **environment = environment_for_perf();
    posix_spawn_file_actions_t actions;
    pid_t pid = 0;
    if (environment && !posix_spawn_file_actions_init(&actions)) {
        int error = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
        if (!error)
            error = posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
        if (!error)
            error = posix_spawnp(&pid, "perf", &actions, NULL, (char **)(uintptr_t)arguments,
                                 environment);
        if (error)
            pid = 0;
        posix_spawn_file_actions_destroy(&actions);
    }
    free(environment);
    return pid;
}

/* Returns false if it stopped before the end: on a timeout, on an error, or with `text` full. */
static bool read_to_end(int fd, char text[OUTPUT_BYTES])
{
    size_t used = 0;
    while (used < OUTPUT_BYTES - 1) {
        int ready = poll(&(struct pollfd){fd, POLLIN, 0}, 1, TIMEOUT_MS);
        if (!ready)
            return false;
        ssize_t got = ready > 0 ? read(fd, text + used, OUTPUT_BYTES - 1 - used) : -1;
        if (got == 0)
            return true;
        if (got > 0)
            used += (size_t)got;
        else if (errno != EINTR)
            return false;
    }
    return false;
}

/* Puts whatever perf prints into `text`, which must be all zeros. */
static void run_perf(const char *name, char text[OUTPUT_BYTES])
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        return;
    pid_t pid = start_perf(name, ends[1]);
    close(ends[1]);
    if (!pid) {
        close(ends[0]);
        return;
    }
    bool finished = read_to_end(ends[0], text);
    close(ends[0]);
    if (!finished)
        kill(pid, SIGKILL);
    while (waitpid(pid, NULL, 0) < 0 && errno == EINTR)
        continue;
}

/* Returns the number after `heading`. perf leaves out a field that is 0. */
static uint64_t parse_field(const char *attributes, const char *heading)
{
    const char *at = strstr(attributes, heading);
    return at ? strtoull(at + strlen(heading), NULL, 0) : 0;
}

/* Adds the encoding from one perf_event_attr as perf prints it. */
static void add_printed_encoding(struct pz_event *event, const char *attributes)
{
    struct pz_encoding encoding = {(uint32_t)parse_field(attributes, "\n  type "),
                                   .config = {parse_field(attributes, "\n  config "),
                                              parse_field(attributes, "config1 }"),
                                              parse_field(attributes, "config2 }")}};
    /* perf also prints the events with which it tests the kernel's features. It has no need to read
     * those, so they have no read_format. */
    if (strstr(attributes, "\n  read_format ") && encoding.type != PERF_TYPE_SOFTWARE)
        pz_event_add_encoding(event, encoding);
}

/* Each perf_event_attr in the output has a heading, and ends at a line of dashes. */
static void add_printed_encodings(struct pz_event *event, char *output)
{
    char *start = strstr(output, "perf_event_attr:");
    while (start) {
        char *end = strstr(start, "\n---");
        if (!end)
            return;
        *end = '\0';
        add_printed_encoding(event, start);
        start = strstr(end + 1, "perf_event_attr:");
    }
}

bool pz_find_in_perf(struct pz_event *event, const char *name)
{
    if (!is_plain_name(name))
        return false;
    char *output = calloc(1, OUTPUT_BYTES);
    if (!output)
        return false;
    run_perf(name, output);
    pz_set_text(event->name, "%s", name);
    add_printed_encodings(event, output);
    free(output);
    return event->encoding_count > 0;
}
