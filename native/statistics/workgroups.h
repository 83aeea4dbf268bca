/* IREE's workgroups, grouped as its call hook does: by thread, across dispatches. The hook fills
 * this in from its own recording (workgroup_reading.h), and `perfzone iree` from the chosen calls
 * of any. */
#ifndef PZ_WORKGROUPS_H
#define PZ_WORKGROUPS_H

#include <stdint.h>

#include "support/vector.h"

/* A workgroup is a row of int64_t: these, and then each event's count. -1 was not measured. */
enum { PZ_COLUMN_CPU, PZ_COLUMN_NODE, PZ_COLUMN_DURATION, PZ_FIRST_EVENT_COLUMN };

struct pz_dispatch {
    char *name;
    uint64_t workgroups, total_ns;
};

struct pz_workgroup_event {
    char *label;
    bool is_resource; /* It is of memory or I/O, and is paired with the duration alone. */
    bool is_size;
};

struct pz_workgroup_thread {
    char *name;
    struct pz_vector rows; /* The vector counts rows. */
};

/* Start from {0}. It owns its texts and its rows. */
struct pz_workgroups {
    struct pz_vector dispatches, events, threads;
    bool reached_size_limit;
};

static inline size_t pz_workgroup_columns(const struct pz_workgroups *workgroups)
{
    return PZ_FIRST_EVENT_COLUMN + workgroups->events.count;
}

static inline const struct pz_workgroup_event *
pz_workgroup_event_at(const struct pz_workgroups *workgroups, size_t at)
{
    return &pz_vector_at(&workgroups->events, struct pz_workgroup_event, at);
}

/* Names become valid UTF-8 as they are copied. Each of these four returns NULL or false if memory
 * runs out. A pointer lasts until the next item of its kind is added. */
struct pz_dispatch *pz_workgroups_add_dispatch(struct pz_workgroups *workgroups, const char *name,
                                               size_t size);
struct pz_workgroup_thread *pz_workgroups_add_thread(struct pz_workgroups *workgroups,
                                                     const char *name, size_t size);

/* The events must be added before any row, and in the order of their places. */
bool pz_workgroups_add_event(struct pz_workgroups *workgroups, const char *label,
                             const char *full_name);
int64_t *pz_workgroups_add_rows(const struct pz_workgroups *workgroups,
                                struct pz_workgroup_thread *thread, size_t count);

/* The events of IREE_HOOK_PERF_EVENT_TYPES have the first places, and all others share the last.
 * The result is negative for a default counter that the variable does not name, which is left out.
 */
int pz_workgroup_event_place(const char *label);

void pz_workgroups_free(struct pz_workgroups *workgroups);

#endif
