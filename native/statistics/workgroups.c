/* Holds IREE's workgroups, and decides which events are shown. See workgroups.h. */

#include "statistics/workgroups.h"

#include <limits.h>

#include "counters/defaults.h"
#include "events/resources.h"
#include "statistics/layout.h"

/* Returns the two texts joined, for the caller to free, or NULL if memory runs out. */
static char *copy_name(const char *prefix, const char *name, size_t size)
{
    struct pz_bytes copy = {0};
    pz_add_bytes(&copy, prefix, strlen(prefix));
    pz_add_utf8(&copy, name, size);
    pz_add_bytes(&copy, "", 1);
    if (copy.failed)
        pz_vector_free(&copy.held);
    return copy.held.items;
}

struct pz_dispatch *pz_workgroups_add_dispatch(struct pz_workgroups *workgroups, const char *name,
                                               size_t size)
{
    struct pz_dispatch *dispatch = pz_vector_push(&workgroups->dispatches, struct pz_dispatch);
    if (!dispatch)
        return NULL;
    *dispatch = (struct pz_dispatch){.name = copy_name("", name, size)};
    return dispatch->name ? dispatch : NULL;
}

struct pz_workgroup_thread *pz_workgroups_add_thread(struct pz_workgroups *workgroups,
                                                     const char *name, size_t size)
{
    struct pz_workgroup_thread *thread =
        pz_vector_push(&workgroups->threads, struct pz_workgroup_thread);
    if (!thread)
        return NULL;
    *thread = (struct pz_workgroup_thread){.name = copy_name("", name, size)};
    return thread->name ? thread : NULL;
}

/* The index of a name in a list, or the list's length. */
static size_t index_in(const char *const *names, size_t count, const char *name)
{
    size_t at = 0;
    while (at < count && strcmp(names[at], name))
        at++;
    return at;
}

static bool counts_bytes(size_t resource)
{
    return resource < PZ_RESOURCES && resource != PZ_ALLOCATIONS && resource != PZ_READ_SYSCALLS &&
           resource != PZ_WRITE_SYSCALLS;
}

bool pz_workgroups_add_event(struct pz_workgroups *workgroups, const char *label,
                             const char *full_name)
{
    static const char *const taken[] = {"thread", "cpu", "node", "duration_us", PZ_DURATION_SERIES};
    bool is_taken = index_in(taken, pz_length(taken), label) < pz_length(taken);
    size_t resource = index_in(pz_resource_names, PZ_RESOURCES, full_name);
    struct pz_workgroup_event *event =
        pz_vector_push(&workgroups->events, struct pz_workgroup_event);
    if (!event)
        return false;
    *event = (struct pz_workgroup_event){
        .label = copy_name(is_taken ? "event." : "", label, strlen(label)),
        .is_resource = resource < PZ_RESOURCES,
        .is_size = counts_bytes(resource),
    };
    return event->label != NULL;
}

int64_t *pz_workgroups_add_rows(const struct pz_workgroups *workgroups,
                                struct pz_workgroup_thread *thread, size_t count)
{
    return pz_vector_extend(&thread->rows, pz_workgroup_columns(workgroups) * sizeof(int64_t),
                            count);
}

int pz_workgroup_event_place(const char *label)
{
    static const char separators[] = ", \t\r\n";
    const char *item = secure_getenv("IREE_HOOK_PERF_EVENT_TYPES");
    for (int place = 0; item && *item; place++) {
        item += strspn(item, separators);
        size_t size = strcspn(item, separators);
        if (size == strlen(label) && !memcmp(item, label, size))
            return place;
        item += size;
    }
    bool is_default =
        index_in(pz_default_event_names, PZ_DEFAULT_EVENTS, label) < PZ_DEFAULT_EVENTS;
    return is_default ? -1 : INT_MAX;
}

void pz_workgroups_free(struct pz_workgroups *workgroups)
{
    for (size_t at = 0; at < workgroups->dispatches.count; at++)
        free(pz_vector_at(&workgroups->dispatches, struct pz_dispatch, at).name);
    for (size_t at = 0; at < workgroups->events.count; at++)
        free(pz_workgroup_event_at(workgroups, at)->label);
    for (size_t at = 0; at < workgroups->threads.count; at++) {
        struct pz_workgroup_thread *thread =
            &pz_vector_at(&workgroups->threads, struct pz_workgroup_thread, at);
        free(thread->name);
        pz_vector_free(&thread->rows);
    }
    pz_vector_free(&workgroups->dispatches);
    pz_vector_free(&workgroups->events);
    pz_vector_free(&workgroups->threads);
}
