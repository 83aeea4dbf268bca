#include "replay/summary.h"

static struct pz_node *add_node(struct pz_summary *summary, struct pz_node *parent, uint32_t zone)
{
    struct pz_node *node =
        calloc(1, sizeof *node + summary->catalog->events * sizeof(struct pz_node_event));
    void **place = node ? pz_vector_push(&summary->nodes, void *) : NULL;
    if (!place) {
        free(node);
        return NULL;
    }
    *place = node;
    node->zone = zone;
    node->index = (uint32_t)summary->nodes.count - 1;
    node->parent = parent;
    node->min_ns = UINT64_MAX;
    return node;
}

static struct pz_node *add_child(struct pz_summary *summary, struct pz_node *parent, uint32_t zone)
{
    struct pz_node *node = add_node(summary, parent, zone);
    if (!node)
        return NULL;
    node->level = parent->level + 1;
    node->name = pz_catalog_name_of(summary->catalog, zone);
    if (node->level <= PZ_SUMMARY_LEVELS)
        return node;
    if (!pz_map_get(&summary->deep_names, node->name))
        return pz_map_put(&summary->deep_names, node->name, node) ? node : NULL;
    for (; parent->level > PZ_SUMMARY_LEVELS && !node->repeats; parent = parent->parent)
        node->repeats = parent->name == node->name;
    return node;
}

static PZ_NOINLINE struct pz_node *look_up(struct pz_summary *summary, struct pz_node *parent,
                                           uint32_t zone)
{
    uint64_t key = (uint64_t)parent->index << 32 | zone;
    struct pz_node *node = pz_map_get(&summary->children, key);
    if (!node && (node = add_child(summary, parent, zone)) &&
        !pz_map_put(&summary->children, key, node))
        return NULL;
    return node;
}

static struct pz_node *root_of(struct pz_summary *summary, struct pz_replayed_thread *thread)
{
    if (!thread->item)
        thread->item = summary->by_thread || !summary->nodes.count
                           ? add_node(summary, NULL, thread->number)
                           : pz_vector_at(&summary->nodes, void *, 0);
    return thread->item;
}

static bool begin(struct pz_sink *sink, struct pz_replayed_thread *thread, struct pz_replayed *call,
                  const struct pz_replayed *parent_call)
{
    struct pz_summary *summary = (struct pz_summary *)sink;
    struct pz_node *parent = parent_call ? parent_call->item : root_of(summary, thread);
    if (pz_unlikely(!parent))
        return false;
    if (pz_unlikely(parent->repeats))
        parent = parent->parent;

    struct pz_node **guess =
        parent->latest_child ? &parent->latest_child->follower : &parent->latest_child;
    if (pz_unlikely(!*guess || (*guess)->zone != call->zone))
        *guess = look_up(summary, parent, call->zone);
    call->item = parent->latest_child = *guess;
    return call->item;
}

static PZ_NOINLINE void add_details(const struct pz_summary *summary, struct pz_node *node,
                                    const struct pz_replayed *call, const struct pz_result *result)
{
    node->statuses[result->status] += result->status != PZ_OK;
    if (call->flags & PZ_CALL_BROKEN) {
        node->broken_calls++;
        node->self_ns -= result->self_ns;
    } else if (call->flags & PZ_CALL_UNSEEN) {
        node->unseen_calls++;
    } else {
        node->active_ns += result->active_ns;
    }
    node->yielded_ns += call->yielded_ns;
    node->stall_ns += result->stall_ns;
    for (uint32_t event = 0; event < summary->catalog->events; event++) {
        if (result->missing >> event & 1)
            node->events[event].missing_calls++;
        else
            node->events[event].sum += pz_event_value(summary->catalog, result, event);
    }
}

static bool end(struct pz_sink *sink, const struct pz_replayed_thread *thread,
                const struct pz_replayed *call, const struct pz_result *result)
{
    (void)thread;
    struct pz_node *node = call->item;
    if (pz_unlikely(result->status == PZ_UNFINISHED)) {
        node->statuses[PZ_UNFINISHED]++;
        return true;
    }
    node->calls++;
    node->total_ns += result->duration_ns;
    node->self_ns += result->self_ns;
    node->min_ns = pz_min(node->min_ns, result->duration_ns);
    node->max_ns = pz_max(node->max_ns, result->duration_ns);
    if (pz_unlikely((uintptr_t)result->counts | result->missing | result->status | call->steps))
        add_details((struct pz_summary *)sink, node, call, result);
    else
        node->plain_ns += result->duration_ns;
    return pz_histogram_add(&node->histogram, pz_bucket_of(result->duration_ns), 1);
}

void pz_summary_init(struct pz_summary *summary, const struct pz_catalog *catalog, bool by_thread)
{
    *summary = (struct pz_summary){
        .sink = {.begin = begin, .end = end}, .catalog = catalog, .by_thread = by_thread};
}

void pz_summary_free(struct pz_summary *summary)
{
    for (size_t at = 0; at < summary->nodes.count; at++) {
        struct pz_node *node = pz_vector_at(&summary->nodes, struct pz_node *, at);
        free(node->histogram.counts);
        free(node);
    }
    pz_vector_free(&summary->nodes);
    pz_map_free(&summary->children);
    pz_map_free(&summary->deep_names);
}
