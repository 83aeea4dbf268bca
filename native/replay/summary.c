/* Makes the nodes of the tree of totals, and saves and restores them for a snapshot. */

#include "replay/summary.h"

/* In a snapshot, a word of a histogram has the bucket in its low bits and the calls above them. */
enum { BUCKET_BITS = 16, BUCKET_MASK = (1 << BUCKET_BITS) - 1 };

static size_t event_bytes(const struct pz_summary *summary)
{
    return summary->catalog->events * sizeof(struct pz_event_totals);
}

struct pz_node *pz_summary_add_node(struct pz_summary *summary)
{
    struct pz_node *node = calloc(1, sizeof *node + event_bytes(summary));
    if (!node || !pz_vector_push_pointer(&summary->nodes, node)) {
        free(node);
        return NULL;
    }
    node->index = (uint32_t)summary->nodes.count - 1;
    node->min_ns = UINT64_MAX;
    return node;
}

static struct pz_node *add_node(struct pz_summary *summary, struct pz_map *map, uint64_t key)
{
    struct pz_node *node = pz_summary_add_node(summary);
    return node && pz_map_put(map, key, node) ? node : NULL;
}

struct pz_node *pz_summary_root(struct pz_summary *summary, uint64_t thread)
{
    if (pz_is_queue(thread))
        thread = pz_queue(pz_queue_name(thread), 0); /* A queue's lanes share a tree. */
    else if (!pz_map_get(&summary->roots, thread) &&
             summary->roots.count >= summary->max_thread_roots)
        thread = PZ_MANY_THREADS;
    struct pz_node *root = pz_map_get(&summary->roots, thread);
    if (root)
        return root;
    root = add_node(summary, &summary->roots, thread);
    if (root)
        root->thread = thread;
    return root;
}

struct pz_node *pz_summary_child(struct pz_summary *summary, struct pz_node *parent, uint32_t entry)
{
    uint64_t key = (uint64_t)parent->index << 32 | entry;
    struct pz_node *node = pz_map_get(&summary->children, key);
    if (node)
        return node;
    node = add_node(summary, &summary->children, key);
    if (!node)
        return NULL;
    node->zone = entry & PZ_MAX_ID;
    node->spawned = entry & PZ_PATH_SPAWNED;
    node->parent = parent;
    node->level = parent->level + 1;
    node->name = pz_catalog_name_of(summary->catalog, node->zone);
    if (node->level <= PZ_SUMMARY_LEVELS)
        return node;
    /* A name that no deep node has had cannot repeat, which saves the walk up the path. */
    if (!pz_map_get(&summary->deep_names, node->name))
        return pz_map_put(&summary->deep_names, node->name, node) ? node : NULL;
    for (; parent->level > PZ_SUMMARY_LEVELS && !node->repeats; parent = parent->parent)
        node->repeats = parent->name == node->name;
    return node;
}

bool pz_summary_enter_task(struct pz_summary *summary, struct pz_replayed_call *call,
                           struct pz_node *root, const struct pz_task_record *task, size_t skipped)
{
    if (skipped >= task->path_length || summary->without_spawns)
        return pz_summary_enter(summary, call, root);
    struct pz_node *node = root;
    for (size_t at = skipped; node && at < task->path_length; at++)
        node = pz_summary_child(summary, node, pz_path_entry(task, at));
    call->item = node ? pz_summary_child(summary, node, call->state.zone | PZ_PATH_SPAWNED) : NULL;
    return call->item != NULL;
}

void pz_summary_add_details(const struct pz_summary *summary, struct pz_node *node,
                            const struct pz_replayed_call *call,
                            const struct pz_call_result *result)
{
    struct pz_totals *totals = &node->totals;
    if (result->status != PZ_OK)
        totals->statuses[result->status]++;
    if (call->state.flags & PZ_CALL_BROKEN) {
        totals->broken_calls++;
        totals->self_ns -= result->self_ns; /* It has none, but pz_summary_add() added it. */
    } else if (call->state.flags & PZ_CALL_UNSEEN) {
        totals->unseen_calls++;
    } else {
        totals->active_ns += result->active_ns;
    }
    totals->yielded_ns += call->state.yielded_ns;
    totals->stall_ns += result->stall_ns;
    for (uint32_t event = 0; event < summary->catalog->events; event++) {
        bool missing = result->missing >> event & 1;
        uint64_t value = missing ? 0 : pz_event_value(summary->catalog, result, event);
        node->events[event].sum += value;
        node->events[event].missing_calls += missing;
        node->events[event].nonzero_calls += value != 0;
    }
}

bool pz_summary_add_leaves(struct pz_sink *sink, struct pz_replayed_thread *thread,
                           const struct pz_replayed_call *parent, struct pz_leaves leaves)
{
    struct pz_replayed_call first;
    first.state.zone = leaves.zone;
    if (!pz_summary_begin((struct pz_summary *)sink, thread, &first, parent))
        return false;
    struct pz_node *node = first.item;
    uint64_t total_ns = 0, min_ns = node->min_ns, max_ns = node->max_ns;
    struct pz_histogram histogram = node->histogram; /* A copy can stay in registers. */
    for (size_t at = 0; at < leaves.count; at++) {
        uint64_t ns = pz_b_of(leaves.probes[2 * at + 1]);
        total_ns += ns;
        min_ns = pz_min(min_ns, ns);
        max_ns = pz_max(max_ns, ns);
        uint32_t bucket = pz_bucket_of(ns);
        if (pz_unlikely(bucket - histogram.first >= histogram.size)) {
            if (!pz_histogram_extend(&node->histogram, bucket))
                return false;
            histogram = node->histogram;
        }
        histogram.counts[bucket - histogram.first]++;
    }
    node->min_ns = min_ns;
    node->max_ns = max_ns;
    node->totals.calls += leaves.count;
    node->totals.total_ns += total_ns;
    node->totals.self_ns += total_ns;
    node->totals.plain_ns += total_ns;
    return true;
}

static bool save_node(const struct pz_summary *summary, const struct pz_node *node,
                      struct pz_vector *words)
{
    const struct pz_histogram *histogram = &node->histogram;
    size_t buckets = 0;
    for (uint32_t at = 0; at < histogram->size; at++)
        buckets += histogram->counts[at] != 0;
    uint32_t entry = node->spawned ? node->zone | PZ_PATH_SPAWNED : node->zone;
    struct pz_node_record *record =
        pz_words_begin(words, PZ_SNAPSHOT_NODE, node->parent ? entry : node->thread,
                       sizeof *record + event_bytes(summary) + buckets * 8);
    if (!record)
        return false;
    *record = (struct pz_node_record){node->parent ? node->parent->index + 1 : 0, node->min_ns,
                                      node->max_ns, node->totals};
    uint64_t *bucket = mempcpy(record + 1, node->events, event_bytes(summary));
    for (uint32_t at = 0; at < histogram->size; at++)
        if (histogram->counts[at])
            *bucket++ = (histogram->first + at) | histogram->counts[at] << BUCKET_BITS;
    return true;
}

bool pz_summary_save(const struct pz_summary *summary, struct pz_vector *words)
{
    for (size_t at = 0; at < summary->nodes.count; at++)
        if (!save_node(summary, pz_vector_at(&summary->nodes, struct pz_node *, at), words))
            return false;
    return true;
}

/* The node of this number in the snapshot, counted from 1, or NULL. */
static struct pz_node *restored_node(const struct pz_summary *summary, uint64_t number)
{
    bool known = number && number <= summary->restored.count;
    return known ? pz_vector_at(&summary->restored, struct pz_node *, number - 1) : NULL;
}

/* Adds one structure to another, where both consist only of uint64_t fields. */
static void add_words(void *sums, const void *terms, size_t bytes)
{
    for (size_t at = 0; at < bytes / 8; at++)
        ((uint64_t *)sums)[at] += ((const uint64_t *)terms)[at];
}

bool pz_summary_add_totals(const struct pz_summary *summary, struct pz_node *node,
                           const struct pz_node *other)
{
    node->min_ns = pz_min(node->min_ns, other->min_ns);
    node->max_ns = pz_max(node->max_ns, other->max_ns);
    add_words(&node->totals, &other->totals, sizeof node->totals);
    add_words(node->events, other->events, event_bytes(summary));
    return pz_histogram_add_all(&node->histogram, &other->histogram);
}

/* Finds or adds the node for a snapshot's record. Returns NULL if memory runs out. */
static struct pz_node *node_to_restore(struct pz_summary *summary, struct pz_node *parent,
                                       uint64_t arg)
{
    if (!parent)
        return pz_summary_root(summary, arg);
    uint32_t entry = arg & (PZ_MAX_ID | PZ_PATH_SPAWNED);
    if (entry & PZ_PATH_SPAWNED && summary->without_spawns) {
        entry &= PZ_MAX_ID;
        while (parent->parent)
            parent = parent->parent;
    }
    return pz_summary_child(summary, parent, entry);
}

static bool restore(struct pz_sink *sink, const uint64_t *at, struct pz_records values)
{
    (void)values;
    struct pz_summary *summary = (struct pz_summary *)sink;
    if (pz_begins_checkpoint(at))
        summary->without_aggregated_totals = true;
    const struct pz_node_record *record = pz_payload(at, sizeof *record + event_bytes(summary));
    if (pz_kind_of(*at) != PZ_SNAPSHOT_NODE || !record)
        return true;
    struct pz_node *parent = restored_node(summary, record->parent);
    struct pz_node *node = node_to_restore(summary, parent, pz_arg_of(*at));
    if (!node || !pz_vector_push_pointer(&summary->restored, node))
        return false;
    if (summary->without_aggregated_totals) {
        node->skipped_calls += record->totals.calls;
        return true;
    }

    node->min_ns = pz_min(node->min_ns, record->min_ns);
    node->max_ns = pz_max(node->max_ns, record->max_ns);
    add_words(&node->totals, &record->totals, sizeof node->totals);
    add_words(node->events, record + 1, event_bytes(summary));
    const uint64_t *word = (const uint64_t *)(record + 1) + event_bytes(summary) / 8;
    for (; word < at + pz_words_of(*at); word++) {
        uint32_t bucket = pz_min((uint32_t)*word & BUCKET_MASK, pz_bucket_of(UINT64_MAX));
        if (!pz_histogram_add(&node->histogram, bucket, *word >> BUCKET_BITS))
            return false;
    }
    return true;
}

static bool restore_open_call(struct pz_sink *sink, struct pz_replayed_call *call, uint64_t node,
                              struct pz_records values)
{
    (void)values;
    call->item = restored_node((struct pz_summary *)sink, node);
    if (!call->item)
        call->state.flags |= PZ_CALL_HIDDEN;
    return true;
}

static bool begin(struct pz_sink *sink, struct pz_replayed_thread *thread,
                  struct pz_replayed_call *call, const struct pz_replayed_call *parent)
{
    return pz_summary_begin((struct pz_summary *)sink, thread, call, parent);
}

static bool end(struct pz_sink *sink, struct pz_replayed_thread *thread,
                const struct pz_replayed_call *call, const struct pz_call_result *result)
{
    (void)thread;
    return pz_summary_end((struct pz_summary *)sink, call, result);
}

void pz_summary_init(struct pz_summary *summary, const struct pz_catalog *catalog,
                     size_t max_thread_roots)
{
    *summary = (struct pz_summary){.sink = {.begin = begin,
                                            .end = end,
                                            .restore = restore,
                                            .restore_open_call = restore_open_call},
                                   .catalog = catalog,
                                   .max_thread_roots = max_thread_roots};
}

void pz_summary_free(struct pz_summary *summary)
{
    for (size_t at = 0; at < summary->nodes.count; at++) {
        struct pz_node *node = pz_vector_at(&summary->nodes, struct pz_node *, at);
        free(node->histogram.counts);
        free(node);
    }
    pz_vector_free(&summary->nodes);
    pz_vector_free(&summary->restored);
    pz_map_free(&summary->roots);
    pz_map_free(&summary->children);
    pz_map_free(&summary->deep_names);
}
