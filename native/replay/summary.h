/* A sink that adds calls up by their path of zones, in a calling-context tree. Its memory does
 * not grow with the number of calls. The `item` of a call is its node, and that of a thread its
 * root.
 *
 * The outermost calls of a spawned task go under the path that the task's record gives for its
 * spawner. The nodes of that path are made if need be, so some of them may never have a call. */
#ifndef PZ_SUMMARY_H
#define PZ_SUMMARY_H

#include "replay/histogram.h"
#include "replay/sink.h"

/* Below this many levels a path grows only by names that are new to it, so recursion of any depth
 * makes few nodes. */
enum { PZ_SUMMARY_LEVELS = 48 };

/* The thread of a root that several share. */
#define PZ_MANY_THREADS ((UINT64_C(1) << 40) - 1)

struct pz_node {
    uint32_t zone;
    bool spawned; /* its calls are the outermost of tasks that its parent's calls spawned */
    bool repeats; /* it and an ancestor of the same name are both past PZ_SUMMARY_LEVELS */
    struct pz_node *parent;
    struct pz_node *latest_child;
    struct pz_node
        *predicted_next; /* the sibling that came next last time, and probably will again */
    void *notes;         /* for a sink that builds on this one */
    struct pz_histogram histogram;
    uint64_t min_ns, max_ns;
    struct pz_totals totals;

    uint64_t skipped_calls; /* that finished on this path, but are not in the totals */

    uint64_t thread; /* of a root */
    uint32_t name;   /* from pz_catalog_name_of() */
    uint32_t index;  /* in the summary's `nodes` */
    uint32_t level;  /* 0 in a root */
    struct pz_event_totals events[];
};

struct pz_summary {
    struct pz_sink sink;
    const struct pz_catalog *catalog;
    size_t
        max_thread_roots; /* how many threads may have a tree to themselves, as every queue has */
    bool without_aggregated_totals; /* a snapshot's nodes are restored empty */
    bool without_spawns;            /* a task's outermost calls go under the root */
    struct pz_vector nodes;         /* pointers; a parent comes before its children */
    struct pz_map roots;            /* by thread */
    struct pz_map children;         /* by parent and zone */
    struct pz_map deep_names;       /* those that some node past PZ_SUMMARY_LEVELS has */
    struct pz_vector restored;      /* pointers, in a snapshot's order */
};

void pz_summary_init(struct pz_summary *summary, const struct pz_catalog *catalog,
                     size_t max_thread_roots);
void pz_summary_free(struct pz_summary *summary);

/* Appends a record for each node. Returns false if memory runs out. */
bool pz_summary_save(const struct pz_summary *summary, struct pz_vector *words);

/* Other sinks build on the functions from here on. These two find or add a node, and return NULL if
 * memory runs out. An `entry` is a zone, which may have PZ_PATH_SPAWNED. */
struct pz_node *pz_summary_root(struct pz_summary *summary, uint64_t thread);
struct pz_node *pz_summary_child(struct pz_summary *summary, struct pz_node *parent,
                                 uint32_t entry);

/* Adds a node that is in no tree. Returns NULL if memory runs out. */
struct pz_node *pz_summary_add_node(struct pz_summary *summary);

/* Adds the calls of another summary's node. Returns false if memory runs out. */
bool pz_summary_add_totals(const struct pz_summary *summary, struct pz_node *node,
                           const struct pz_node *other);

/* The `leaves` of a sink whose `begin` and `end` are the summary's own. */
bool pz_summary_add_leaves(struct pz_sink *sink, struct pz_replayed_thread *thread,
                           const struct pz_replayed_call *parent, struct pz_leaves leaves);

/* Gives the outermost call of a task its node, under the path of the task's spawner. The first
 * `skipped` entries of that path are left out. */
bool pz_summary_enter_task(struct pz_summary *summary, struct pz_replayed_call *call,
                           struct pz_node *root, const struct pz_task_record *task, size_t skipped);

/* The slow path of pz_summary_add(), for a call that counted something, lacks an event, failed, or
 * ran in several steps. */
void pz_summary_add_details(const struct pz_summary *summary, struct pz_node *node,
                            const struct pz_replayed_call *call,
                            const struct pz_call_result *result);

/* Gives a call its node under `parent`. Zones mostly come in the same order as last time, which
 * saves a look-up in the map. */
PZ_INLINE bool pz_summary_enter(struct pz_summary *summary, struct pz_replayed_call *call,
                                struct pz_node *parent)
{
    if (pz_unlikely(parent->repeats))
        parent = parent->parent;
    struct pz_node *latest = parent->latest_child;
    struct pz_node *node = latest ? latest->predicted_next : NULL;
    if (pz_unlikely(!node || node->zone != call->state.zone)) {
        node = pz_summary_child(summary, parent, call->state.zone);
        if (latest)
            latest->predicted_next = node;
    }
    call->item = parent->latest_child = node;
    return node != NULL;
}

PZ_INLINE bool pz_summary_begin(struct pz_summary *summary, struct pz_replayed_thread *thread,
                                struct pz_replayed_call *call,
                                const struct pz_replayed_call *parent)
{
    if (pz_unlikely(!thread->item)) {
        thread->item = pz_summary_root(summary, thread->index);
        if (!thread->item)
            return false;
    }
    if (!parent && pz_unlikely(thread->task_record.count))
        return pz_summary_enter_task(summary, call, thread->item, pz_task_of(thread), 0);
    return pz_summary_enter(summary, call, parent ? parent->item : thread->item);
}

PZ_INLINE bool pz_summary_add(const struct pz_summary *summary, struct pz_node *node,
                              const struct pz_replayed_call *call,
                              const struct pz_call_result *result)
{
    if (pz_unlikely(result->status == PZ_UNFINISHED)) {
        if (!(call->state.flags & PZ_CALL_REPEATED))
            node->totals.statuses[PZ_UNFINISHED]++;
        return true;
    }
    node->totals.calls++;
    node->totals.total_ns += result->duration_ns;
    node->totals.self_ns += result->self_ns;
    node->min_ns = pz_min(node->min_ns, result->duration_ns);
    node->max_ns = pz_max(node->max_ns, result->duration_ns);
    /* The bitwise ORs make one branch of all these tests. */
    if (pz_unlikely((uintptr_t)result->counts | result->missing | result->status |
                    call->state.steps))
        pz_summary_add_details(summary, node, call, result);
    else
        node->totals.plain_ns += result->duration_ns;
    return pz_histogram_add(&node->histogram, pz_bucket_of(result->duration_ns), 1);
}

PZ_INLINE bool pz_summary_end(const struct pz_summary *summary, const struct pz_replayed_call *call,
                              const struct pz_call_result *result)
{
    return pz_summary_add(summary, call->item, call, result);
}

/* The sum of an event's values in a node. A call that counted nothing never left the CPU. */
static inline uint64_t pz_node_event_sum(const struct pz_catalog *catalog,
                                         const struct pz_node *node, size_t event)
{
    uint64_t sum = node->events[event].sum;
    return catalog->off_cpu_events >> event & 1 ? sum + node->totals.plain_ns : sum;
}

#endif
