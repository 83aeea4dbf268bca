/* IREE's call hook: each workgroup is a call of a zone named after its dispatch. If nothing else is
 * recording, the hook starts a recording of its own, and prints its statistics at exit. */
#include "hooks/iree.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "api/api.h"
#include "hooks/command.h"
#include "record/base/generation.h"
#include "support/text.h"

/* Under the preloaded library, a run time that has the hook nests two calls of it. The library's
 * thread-local variables must stay few, or dlopen() finds them no static room and every zone is
 * slower. */
enum { MOST_DEPTH = 3 };

struct workgroup {
    const struct pz_iree_library *library;
    size_t ordinal;
    pz_call call;
};

static _Thread_local struct {
    struct workgroup open[MOST_DEPTH];
    size_t depth;
    int64_t first_ns; /* when the thread's first workgroup began */
} thread;

/* set_up fills this in once, before any workgroup is recorded. */
static struct {
    const char *filter;
    int64_t skip_ns;
    char directory[4096]; /* of a recording that is the hook's own */
    bool is_temporary;
    pid_t pid;
} hook;

static const char *variable(const char *name)
{
    const char *value = secure_getenv(name);
    return value ? value : "";
}

void pz_private_iree_list_events(void)
{
    if (!secure_getenv("IREE_HOOK_LIST_EVENT_TYPES"))
        return;
    if (!pz_run_command("events", NULL))
        pz_complain("`perfzone events` lists the events");
    _exit(0);
}

static void print_statistics(void)
{
    if (getpid() != hook.pid)
        return;
    pz_private_stop();
    fflush(stdout);
    if (!pz_run_command("iree", hook.directory))
        pz_complain("for IREE's statistics, run: perfzone iree '%.900s'", hook.directory);
    else if (hook.is_temporary)
        pz_remove_directory(hook.directory);
}

static bool choose_directory(void)
{
    hook.is_temporary = !*variable("PERFZONE_OUTPUT");
    if (!hook.is_temporary) {
        pz_set_text(hook.directory, "%s", variable("PERFZONE_OUTPUT"));
        return true;
    }
    pz_set_text(hook.directory, "%s/perfzone-XXXXXX",
                *variable("TMPDIR") ? variable("TMPDIR") : "/tmp");
    if (mkdtemp(hook.directory))
        return true;
    pz_complain("not recording: cannot make %.900s: %s", hook.directory, strerror(errno));
    return false;
}

static bool is_recording(void) { return pz_load(&pz_generation) & PZ_GENERATION_RECORDING; }

/* `perfzone run` and a program that started a recording itself each report on their own. */
static bool is_reported_elsewhere(void)
{
    if (*variable("_PERFZONE_REPORTED") || *variable("_PERFZONE_OWNED"))
        return true;
    return is_recording() && !*variable("PERFZONE_OUTPUT");
}

/* PERFZONE_OUTPUT may have started a recording already. It is restarted if IREE's variable adds
 * events. */
static bool start_with_iree_events(struct pz_error *error)
{
    const char *iree_events = variable("IREE_HOOK_PERF_EVENT_TYPES");
    if (!*iree_events)
        return is_recording() || pz_start_with(hook.directory, NULL, error);
    char events[4096];
    pz_set_text(events, "%s,%s", variable("PERFZONE_EVENTS"), iree_events);
    pz_private_stop();
    if (pz_start_with(hook.directory, events, error))
        return true;
    if (error->number != EINVAL)
        return false;
    pz_complain("IREE_HOOK_PERF_EVENT_TYPES is ignored: %s", error->message);
    return pz_start_with(hook.directory, NULL, error);
}

static void start_own_recording(void)
{
    if (is_reported_elsewhere() || !choose_directory())
        return;
    struct pz_error error;
    bool started = start_with_iree_events(&error);
    hook.pid = getpid();
    if (started)
        atexit(print_statistics);
    else
        pz_complain("not recording: %s", error.message);
}

static void set_up(void)
{
    const char *skip = variable("IREE_HOOK_SKIP_START_MS");
    uint64_t skip_ms = 0;
    if (*skip && (!pz_parse_number(skip, &skip_ms) || skip_ms > UINT32_MAX)) {
        pz_complain("IREE_HOOK_SKIP_START_MS is a whole number, not '%.100s'; nothing is skipped",
                    skip);
        skip_ms = 0;
    }
    hook.skip_ns = (int64_t)skip_ms * 1000000;
    hook.filter =
        *variable("IREE_HOOK_FILTER_NAME") ? strdup(variable("IREE_HOOK_FILTER_NAME")) : NULL;
    pz_private_iree_list_events();
    start_own_recording();
}

/* The name of a dispatch, or NULL if the library does not give it. */
static const char *name_in(const struct pz_iree_library *library, size_t ordinal)
{
    size_t offset = pz_iree_layout_of(library).names_offset;
    const char *const *names = NULL;
    if (offset && ordinal < library->export_count)
        memcpy(&names, (const char *)library + offset, sizeof names);
    return names && names[ordinal] && *names[ordinal] ? names[ordinal] : NULL;
}

static pz_call begin(struct pz_text identifier, const struct pz_iree_library *library,
                     size_t ordinal)
{
    char made[512];
    const char *name = name_in(library, ordinal);
    if (!name) {
        int size = identifier.bytes ? (int)pz_min(identifier.size, 400) : 0;
        pz_set_text(made, "%.*s#%zu", size, size ? identifier.bytes : "", ordinal);
        name = made;
    }
    if (hook.skip_ns && !thread.first_ns)
        thread.first_ns = pz_now_ns();
    if (hook.filter && strcmp(hook.filter, name))
        return (pz_call){0, 0};
    if (hook.skip_ns && pz_now_ns() - thread.first_ns < hook.skip_ns)
        return (pz_call){0, 0};
    return pz_begin_flagged(name, PZ_ZONE_IREE);
}

void iree_hal_executable_library_call_hook_begin(struct pz_text identifier,
                                                 const struct pz_iree_library *library,
                                                 size_t ordinal)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_up);
    thread.depth++;
    if (thread.depth > MOST_DEPTH)
        return;
    /* A run time that has the hook calls it once, and then the preloaded wrapper does. */
    struct workgroup *inner = &thread.open[thread.depth - 1];
    bool repeats = thread.depth > 1 && inner[-1].library == library && inner[-1].ordinal == ordinal;
    *inner = (struct workgroup){library, ordinal, {0, 0}};
    if (!repeats)
        inner->call = begin(identifier, library, ordinal);
}

void iree_hal_executable_library_call_hook_end(struct pz_text identifier,
                                               const struct pz_iree_library *library,
                                               size_t ordinal)
{
    (void)identifier;
    (void)library;
    (void)ordinal;
    if (!thread.depth) {
        pz_complain("IREE's hook had an end with no begin, which is ignored");
        return;
    }
    thread.depth--;
    if (thread.depth < MOST_DEPTH)
        pz_end(thread.open[thread.depth].call);
}
