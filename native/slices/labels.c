/* Notes labels, passes them down, and puts calls in their trees. A false result is a failure, as in
 * spill.h.
 *
 * What a call passes down is its *heritage*:
 *
 *     label       that of the nearest call that passes one on
 *     tree        its own label if it is taken, and otherwise 0
 *     top_level   the level of the outermost call from which all are in that tree
 *     is_settled  whether none of these rests on a call that replay had not come to
 *     link        if not, the call whose answer it will have (see below)
 *
 * A parent hands its heritage straight to its children. A spawner's, and that of a parent in a
 * snapshot, goes through the map of entries.
 *
 * Work that threads hand back and forth makes chains of spawners, of which a replay settles only a
 * step or two. So one replay leaves links, and the next follows them to their ends. That is done
 * for the labels, and then for the top levels, which depend on the labels.
 */

#include "slices/labels.h"

#include <math.h>

enum { LINKING_LABELS, FINDING_LABELS, LINKING_LEVELS, FINDING_LEVELS };

/* What is noted of a call. The fields that most calls have come first, as they pack better. */
union entry {
    uint64_t number;
    struct {
        uint8_t own_label;
        bool is_looked_up : 1; /* by a call below it, so the rest must be kept */
        bool is_settled : 1;
        uint8_t label, tree;
        uint32_t top_level;
    };
};

_Static_assert(sizeof(union entry) == sizeof(uint64_t), "an entry is a number");

static union entry entry_of(struct pz_labels *labels, uint64_t id)
{
    return (union entry){.number = pz_call_map_get(&labels->entries, id)};
}

static bool is_sound(const struct pz_labels *labels)
{
    return !labels->entries.has_failed && !labels->links.has_failed;
}

/* ---- The first replay ---- */

static bool note_looked_up(struct pz_tracker *tracker, struct pz_tracked *tracked,
                           const struct pz_beginning *beginning)
{
    struct pz_labels *labels = (struct pz_labels *)tracker;
    if (beginning->parent || !tracked->above)
        return true;
    union entry entry = entry_of(labels, tracked->above);
    if (!entry.is_looked_up) {
        entry.is_looked_up = true;
        pz_call_map_set(&labels->entries, tracked->above, entry.number);
    }
    return is_sound(labels);
}

static bool note_label(struct pz_tracker *tracker, struct pz_tracked *tracked,
                       const struct pz_ending *ending)
{
    (void)ending;
    struct pz_labels *labels = (struct pz_labels *)tracker;
    if (tracked->value.type == PZ_NONE)
        return true;
    int label = pz_classify(labels->classifier, tracked->value);
    if (label < 0)
        return false;
    labels->is_own_label[label] = true;
    union entry entry = entry_of(labels, tracked->id);
    entry.own_label = (uint8_t)label;
    pz_call_map_set(&labels->entries, tracked->id, entry.number);
    return is_sound(labels);
}

/* ---- The second replay ---- */

/* The calls on the way are then linked to the end directly. The limit is for a damaged file, which
 * can have a cycle. */
static union entry entry_at_end_of_links(struct pz_labels *labels, uint64_t id)
{
    uint64_t last = id, steps = 0, next;
    for (; steps < labels->link_count && (next = pz_call_map_get(&labels->links, last)); steps++)
        last = next;
    for (; steps && id != last; steps--) {
        next = pz_call_map_get(&labels->links, id);
        pz_call_map_set(&labels->links, id, last);
        id = next;
    }
    return entry_of(labels, last);
}

static struct pz_heritage look_up(struct pz_labels *labels, uint64_t id)
{
    union entry entry = entry_of(labels, id);
    struct pz_heritage heritage = {0, entry.top_level, entry.label, entry.tree, entry.is_settled};
    if (entry.is_settled)
        return heritage;
    labels->has_guessed = true;
    if (labels->replays == FINDING_LABELS)
        heritage.label = entry_at_end_of_links(labels, id).label;
    else if (labels->replays == FINDING_LEVELS)
        heritage.top_level = entry_at_end_of_links(labels, id).top_level;
    else
        heritage.link = id;
    return heritage;
}

static void keep(struct pz_labels *labels, uint64_t id, union entry old,
                 struct pz_heritage heritage)
{
    union entry entry = old;
    entry.label = heritage.label;
    entry.tree = heritage.tree;
    entry.top_level = heritage.top_level;
    entry.is_settled = heritage.is_settled;
    if (entry.number != old.number) {
        pz_call_map_set(&labels->entries, id, entry.number);
        /* Being settled alone changes no answer, so that is not worth another replay. */
        old.is_settled = entry.is_settled;
        labels->has_changed |= entry.number != old.number;
    }
    if (heritage.link) {
        pz_call_map_set(&labels->links, id, heritage.link);
        labels->link_count++;
    }
}

static uint32_t level_of(const struct pz_beginning *beginning)
{
    if (!beginning->thread)
        return 0;
    const struct pz_task_record *task = pz_task_of(beginning->thread);
    return beginning->call->state.depth + (task ? task->path_length : 0);
}

/* Gives a call its node. One that is in the same tree as the call above it goes under that. */
static bool enter_tree(struct pz_labels *labels, const struct pz_beginning *beginning,
                       struct pz_heritage heritage, bool is_top)
{
    struct pz_summary *summary = &labels->summary;
    if (!is_top && beginning->parent && beginning->parent->item)
        return pz_summary_enter(summary, beginning->call, beginning->parent->item);
    struct pz_node *root = pz_summary_root(summary, heritage.tree);
    if (!root)
        return false;
    const struct pz_task_record *task = pz_task_of(beginning->thread);
    if (is_top || !task)
        return pz_summary_enter(summary, beginning->call, root);
    return pz_summary_enter_task(summary, beginning->call, root, task, heritage.top_level);
}

static struct pz_labels *labels_of_sorter(struct pz_tracker *sorter)
{
    return (void *)((char *)sorter - offsetof(struct pz_labels, sorter));
}

static bool sort(struct pz_tracker *tracker, struct pz_tracked *tracked,
                 const struct pz_beginning *beginning)
{
    struct pz_labels *labels = labels_of_sorter(tracker);
    struct pz_heritage above = {.is_settled = true};
    if (beginning->parent)
        above = ((const struct pz_tracked *)beginning->parent->notes)->heritage;
    else if (tracked->above)
        above = look_up(labels, tracked->above);

    const struct pz_subject *subject = &labels->marker.subject;
    union entry entry = entry_of(labels, tracked->id);
    uint8_t own = entry.own_label ? entry.own_label : labels->label_of_unset;
    struct pz_heritage heritage = above;
    if (own && pz_roles_of(subject, tracked->zone) & PZ_ZONE_PASSES_ON) {
        heritage.label = own;
        if (labels->replays == LINKING_LABELS)
            heritage.link = 0;
    }
    uint8_t label = heritage.label ? heritage.label : own;
    if (labels->takes_only_outermost && above.label)
        label = PZ_REJECTED;
    heritage.tree = label > PZ_REJECTED && pz_is_in_scope(labels->scope, tracked) ? label : 0;
    bool is_top = heritage.tree != above.tree;
    if (is_top && labels->grows_trees) {
        heritage.top_level = level_of(beginning);
        if (labels->replays == LINKING_LEVELS)
            heritage.link = 0;
    }
    tracked->heritage = heritage;
    if (pz_unlikely(entry.is_looked_up))
        keep(labels, tracked->id, entry, heritage);

    if (beginning->call)
        beginning->call->item = NULL;
    if (heritage.tree && labels->grows_trees && beginning->thread &&
        !enter_tree(labels, beginning, heritage, is_top))
        return false;
    return is_sound(labels);
}

/* A tag's number is its items if it is finite, and an event's count if it is not 0. */
static bool add_items(const struct pz_tracker *tracker, const struct pz_tracked *tracked,
                      const struct pz_ending *ending)
{
    if (!pz_is_number(tracked->value) || !ending->is_finished)
        return true;
    double items = pz_as_double(tracked->value);
    if (!isfinite(items) || (items == 0 && tracker->subject.kind != PZ_OF_TAG))
        return true;
    struct pz_node *node = ending->call->item;
    if (!node->notes)
        node->notes = calloc(1, sizeof(struct pz_items));
    struct pz_items *sums = node->notes;
    if (!sums)
        return false;
    sums->items += items;
    sums->calls++;
    sums->total_ns += ending->duration_ns;
    return true;
}

static bool take(struct pz_tracker *tracker, struct pz_tracked *tracked,
                 const struct pz_ending *ending)
{
    struct pz_labels *labels = labels_of_sorter(tracker);
    if (!tracked->heritage.tree || (labels->takes_only_outermost && !ending->is_finished))
        return true;
    struct pz_ids *ids =
        tracked->start_ns < labels->old_before_ns ? &labels->old_ids : &labels->ids;
    if (labels->lists_ids && !pz_ids_add(ids, tracked->id))
        return false;
    if (!ending->call || !ending->call->item)
        return true;
    return pz_summary_end(&labels->summary, ending->call, ending->result) &&
           add_items(tracker, tracked, ending);
}

void pz_labels_init(struct pz_labels *labels, const struct pz_catalog *catalog,
                    struct pz_subject labelled, struct pz_subject items, struct pz_spill *spill)
{
    *labels = (struct pz_labels){.entries = {.spill = spill}, .links = {.spill = spill}};
    pz_tracker_init(&labels->marker, catalog, labelled, spill);
    labels->marker.begin = note_looked_up;
    labels->marker.end = note_label;
    pz_tracker_init(&labels->sorter, catalog, items, spill);
    labels->sorter.begin = sort;
    labels->sorter.end = take;
    pz_summary_init(&labels->summary, catalog, SIZE_MAX);
}

static void discard_results(struct pz_labels *labels)
{
    pz_ids_free(&labels->ids);
    pz_ids_free(&labels->old_ids);
    for (size_t at = 0; at < labels->summary.nodes.count; at++)
        free(pz_vector_at(&labels->summary.nodes, struct pz_node *, at)->notes);
    pz_summary_free(&labels->summary);
}

bool pz_labels_need_replay(struct pz_labels *labels)
{
    bool needs = labels->has_guessed && labels->has_changed;
    labels->has_guessed = labels->has_changed = false;
    if (!needs || labels->replays == (labels->grows_trees ? FINDING_LEVELS : FINDING_LABELS))
        return false;
    labels->replays++;
    if (labels->replays == LINKING_LEVELS)
        pz_call_map_free(&labels->links);
    discard_results(labels);
    pz_summary_init(&labels->summary, labels->sorter.catalog, SIZE_MAX);
    return true;
}

void pz_labels_free(struct pz_labels *labels)
{
    discard_results(labels);
    pz_call_map_free(&labels->entries);
    pz_call_map_free(&labels->links);
    pz_tracker_free(&labels->marker);
    pz_tracker_free(&labels->sorter);
}
