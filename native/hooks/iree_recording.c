/* Starts the recording of IREE's hook, and reports on it at exit. See iree_recording.h. */
#include "hooks/iree_recording.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "api/api.h"
#include "events/event.h"
#include "hooks/directory.h"
#include "record/base/generation.h"
#include "statistics/workgroup_files.h"
#include "statistics/workgroup_reading.h"
#include "statistics/workgroup_report.h"
#include "support/text.h"

/* This is filled in once, before any workgroup is recorded. */
static struct {
    char directory[4096];
    bool is_temporary;
    pid_t pid;
} own;

static void complain(const char *message, void *unused)
{
    (void)unused;
    pz_private_warn(message);
}

/* ---- At exit ---- */

/* These three complain and return false if the user has not had all that was asked for. */
static bool read_workgroups(struct pz_workgroups *workgroups)
{
    bool is_incomplete = false;
    int failure = pz_read_workgroups(workgroups, own.directory, &is_incomplete);
    if (failure)
        pz_complain("cannot read IREE's workgroups: %s", strerror(failure));
    else if (is_incomplete)
        pz_complain("some calls were dropped or are damaged, and are not in IREE's statistics");
    return !failure;
}

static bool print_statistics(struct pz_workgroups *workgroups)
{
    fflush(stdout);
    struct pz_printer printer = {.fd = STDOUT_FILENO};
    int failure =
        pz_report_workgroups(workgroups, &printer, complain, NULL) ? printer.failure : ENOMEM;
    pz_vector_free(&printer.text.held);
    /* A reader that has closed the pipe, as `head` does, has had all that it wants. */
    if (!failure || failure == EPIPE)
        return true;
    pz_complain("cannot print IREE's statistics: %s", strerror(failure));
    return false;
}

static bool write_files(const struct pz_workgroups *workgroups)
{
    struct pz_error error;
    bool is_written = pz_write_workgroup_files(workgroups, &error);
    if (!is_written)
        pz_complain("%s", error.message);
    return is_written;
}

static void report(void)
{
    if (getpid() != own.pid)
        return;
    pz_private_stop();
    struct pz_workgroups workgroups = {0};
    bool is_done = read_workgroups(&workgroups);
    if (is_done) {
        bool is_printed = print_statistics(&workgroups);
        is_done = write_files(&workgroups) && is_printed;
    }
    pz_workgroups_free(&workgroups);
    if (!is_done)
        pz_complain("the recording is kept; for IREE's statistics, run: perfzone iree '%.900s'",
                    own.directory);
    else if (own.is_temporary)
        pz_remove_directory(own.directory);
}

/* ---- Starting ---- */

static bool choose_directory(void)
{
    own.is_temporary = !*pz_iree_variable("PERFZONE_OUTPUT");
    if (!own.is_temporary) {
        pz_set_text(own.directory, "%s", pz_iree_variable("PERFZONE_OUTPUT"));
        return true;
    }
    const char *parent = *pz_iree_variable("TMPDIR") ? pz_iree_variable("TMPDIR") : "/tmp";
    pz_set_text(own.directory, "%s/perfzone-XXXXXX", parent);
    if (mkdtemp(own.directory))
        return true;
    pz_complain("not recording: cannot make a directory in %.800s: %s. Set TMPDIR to another",
                parent, strerror(errno));
    return false;
}

static bool is_recording(void) { return pz_load(&pz_generation) & PZ_GENERATION_RECORDING; }

/* `perfzone run` and a program that started a recording itself each report on their own. */
static bool is_reported_elsewhere(void)
{
    if (*pz_iree_variable("_PERFZONE_REPORTED") || *pz_iree_variable("_PERFZONE_OWNED"))
        return true;
    return is_recording() && !*pz_iree_variable("PERFZONE_OUTPUT");
}

/* On a small board the usual size limit could exhaust the memory. A temporary file may be in memory
 * itself, and its statistics take some four times its size. Returns 0 for the usual limit. */
static uint64_t smaller_size_limit(void)
{
    const uint64_t least = 1 << 20, usual = 1 << 30;
    long pages = sysconf(_SC_PHYS_PAGES);
    if (!own.is_temporary || *pz_iree_variable("PERFZONE_MAX_SIZE") || pages <= 0)
        return 0;
    uint64_t share = (uint64_t)pages * (uint64_t)sysconf(_SC_PAGESIZE) / 16;
    return share < usual ? pz_max(share, least) : 0;
}

static bool start_with(const char *events, struct pz_error *error)
{
    char max_size[32];
    pz_set_text(max_size, "%" PRIu64, smaller_size_limit());
    struct pz_option given[] = {
        {"PERFZONE_OUTPUT", own.directory},
        {"PERFZONE_EVENTS", events},
        {"PERFZONE_MAX_SIZE",
         smaller_size_limit() ? max_size : pz_iree_variable("PERFZONE_MAX_SIZE")},
    };
    struct pz_options options = {given, pz_length(given), .rest_from_environment = true};
    return pz_private_start(&options, error);
}

enum { EVENT_LIST_BYTES = 4096 };

static void complain_of_item(const struct pz_error *error)
{
    if (error->number != ENOENT) {
        pz_complain("an item of IREE_HOOK_PERF_EVENT_TYPES is left out: %s", error->message);
        return;
    }
    char advice[PZ_PROBLEM_BYTES];
    pz_advise_on_unknown(advice, error->message);
    pz_complain("an item of IREE_HOOK_PERF_EVENT_TYPES is left out: there is no event '%.200s'; %s",
                error->message, advice);
}

/* Adds the items of `wanted` to a list one at a time, so that a bad one costs only itself. */
static void add_valid_items(char list[EVENT_LIST_BYTES], const char *wanted)
{
    struct pz_events *parsed = malloc(sizeof *parsed);
    size_t size;
    for (const char *item = pz_events_first_item(wanted, &size); size;
         item = pz_events_first_item(item + size, &size)) {
        size_t used = strlen(list);
        snprintf(list + used, EVENT_LIST_BYTES - used, ",%.*s", (int)size, item);
        struct pz_error error;
        if (parsed && !pz_events_parse(parsed, list + used, &error)) {
            complain_of_item(&error);
            list[used] = '\0';
        }
    }
    free(parsed);
}

/* PERFZONE_OUTPUT may have started a recording already. It is restarted if IREE's variable adds
 * events. */
static bool start_with_iree_events(struct pz_error *error)
{
    const char *own_events = pz_iree_variable("PERFZONE_EVENTS");
    const char *iree_events = pz_iree_variable("IREE_HOOK_PERF_EVENT_TYPES");
    if (!*iree_events)
        return is_recording() || start_with(own_events, error);
    char events[EVENT_LIST_BYTES];
    pz_set_text(events, "%s", own_events);
    add_valid_items(events, iree_events);
    pz_private_stop();
    if (start_with(events, error))
        return true;
    struct pz_error with_events = *error;
    if (with_events.number != EINVAL || !start_with(own_events, error))
        return false;
    pz_complain("IREE_HOOK_PERF_EVENT_TYPES is ignored: %s", with_events.message);
    return true;
}

void pz_iree_start_recording(void)
{
    if (is_reported_elsewhere() || !choose_directory())
        return;
    struct pz_error error;
    if (!start_with_iree_events(&error)) {
        pz_complain("not recording: %s", error.message);
        if (own.is_temporary)
            pz_remove_directory(own.directory);
        return;
    }
    /* This makes the directory now, and gives a path that holds if the program leaves its own. */
    const char *directory, *run_id;
    if (!pz_private_running(&directory, &run_id))
        return;
    pz_set_text(own.directory, "%s", directory);
    own.pid = getpid();
    atexit(report);
    /* A bad value is best heard of before a long run. A message is never given twice. */
    pz_workgroup_style(complain, NULL);
}
