/* A part does not know the path of an inherited call, so each stand-in has a tree of its own, which
 * the join grafts onto the real call's node. In a part, a node's `notes` are the whole's node. */

#include "replay/summary_parts.h"

#include "replay/summary.h"

/* This is typical of a node with its histogram. */
enum { NODE_BYTES = 4096 };

static struct pz_sink *make(const struct pz_sink *sink)
{
    const struct pz_summary *whole = (const struct pz_summary *)sink;
    struct pz_summary *summary = malloc(sizeof *summary);
    if (!summary)
        return NULL;
    pz_summary_init(summary, whole->catalog, whole->max_thread_roots ? SIZE_MAX : 0);
    summary->without_spawns = whole->without_spawns;
    summary->sink.leaves = sink->leaves;
    return &summary->sink;
}

static void free_sink(struct pz_sink *sink)
{
    pz_summary_free((struct pz_summary *)sink);
    free(sink);
}

static size_t bytes(const struct pz_sink *sink)
{
    return ((const struct pz_summary *)sink)->nodes.count * NODE_BYTES;
}

static bool inherit(struct pz_sink *sink, struct pz_replayed_call *stand_in)
{
    stand_in->item = pz_summary_add_node((struct pz_summary *)sink);
    return stand_in->item != NULL;
}

static struct pz_node *node_at(const struct pz_summary *summary, size_t at)
{
    return pz_vector_at(&summary->nodes, struct pz_node *, at);
}

/* Where deep recursion is folded depends on the levels, which a part does not know. */
static bool can_join(const struct pz_sink *whole, const struct pz_part *part)
{
    (void)whole;
    const struct pz_summary *summary = (const struct pz_summary *)part->replay.sink;
    for (size_t at = 0; at < summary->nodes.count; at++)
        if (node_at(summary, at)->repeats)
            return false;
    return true;
}

/* Finds or adds the whole's node for one of a part. Returns NULL if memory runs out. */
static struct pz_node *real_node(struct pz_summary *whole, const struct pz_node *node)
{
    if (!node->parent)
        return node->notes ? node->notes : pz_summary_root(whole, node->thread);
    struct pz_node *parent = node->parent->notes;
    if (node->spawned)
        return pz_summary_child(whole, parent, node->zone | PZ_PATH_SPAWNED);
    return pz_summary_child(whole, parent->repeats ? parent->parent : parent, node->zone);
}

/* The nodes are taken in the order in which they were made, so the whole's have that order too. */
static bool join(struct pz_sink *sink, struct pz_part *part)
{
    struct pz_summary *whole = (struct pz_summary *)sink;
    const struct pz_summary *summary = (const struct pz_summary *)part->replay.sink;
    for (size_t at = 0; at < part->calls.count; at++) {
        const struct pz_inherited_call *call = pz_part_call_at(part, at);
        if (call->stand_in.item)
            ((struct pz_node *)call->stand_in.item)->notes = call->real->item;
    }
    for (size_t at = 0; at < summary->nodes.count; at++) {
        struct pz_node *node = node_at(summary, at);
        node->notes = real_node(whole, node);
        if (!node->notes || !pz_summary_add_totals(whole, node->notes, node))
            return false;
    }
    return true;
}

static bool adopt(struct pz_sink *whole, struct pz_replayed_call *call)
{
    (void)whole;
    call->item = ((struct pz_node *)call->item)->notes;
    return true;
}

const struct pz_splitting pz_summary_splitting = {.make = make,
                                                  .free = free_sink,
                                                  .bytes = bytes,
                                                  .inherit = inherit,
                                                  .can_join = can_join,
                                                  .join = join,
                                                  .adopt = adopt};
