/* IREE's call hook: each workgroup is a call of a zone named after its dispatch. If nothing else is
 * recording, the hook starts a recording of its own, and prints its statistics at exit. */
#include "hooks/iree.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "api/api.h"
#include "hooks/iree_recording.h"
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
} hook;

static int64_t warm_up_ns(void)
{
    const char *text = pz_iree_variable("IREE_HOOK_SKIP_START_MS");
    double ms = 0;
    if (!*text || (pz_parse_real(text, &ms) && ms >= 0 && ms <= UINT32_MAX))
        return (int64_t)(ms * 1e6);
    pz_complain("IREE_HOOK_SKIP_START_MS is a number from 0, not '%.100s'; nothing is skipped",
                text);
    return 0;
}

static void set_up(void)
{
    const char *filter = pz_iree_variable("IREE_HOOK_FILTER_NAME");
    hook.filter = *filter ? strdup(filter) : NULL;
    hook.skip_ns = warm_up_ns();
    pz_private_iree_list_events();
    pz_iree_start_recording();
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
