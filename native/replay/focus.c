/* Adds up the chosen calls, and measures what ran at the same time as them. A call's `item` is its
 * node, or NULL if it is in no tree. Its `notes` are the choice that began its tree. */

#include "replay/focus.h"

#include <math.h>

/* Returns the choice for a call, or NULL. This is a binary search, unless the answer is at the hint
 * or just after it. */
static const struct pz_choice *choice_of(struct pz_focus *focus, uint64_t call)
{
    const struct pz_choice *choices = focus->choices;
    size_t low = 0, high = focus->choice_count, hint = focus->choice_hint;
    if (hint < high && choices[hint].call < call)
        hint++;
    if ((!hint || choices[hint - 1].call < call) && (hint == high || choices[hint].call >= call))
        low = high = hint;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (choices[middle].call < call)
            low = middle + 1;
        else
            high = middle;
    }
    focus->choice_hint = low;
    return low < focus->choice_count && choices[low].call == call ? &choices[low] : NULL;
}

/* The index of the first watch that ends after this time, or else the number of watches. */
static size_t first_watch_after(struct pz_focus *focus, uint64_t time_ns)
{
    size_t at = focus->watch_hint;
    while (at && focus->watches[at - 1].max_to_ns > time_ns)
        at--;
    while (at < focus->watch_count && focus->watches[at].max_to_ns <= time_ns)
        at++;
    focus->watch_hint = at;
    return at;
}

static bool is_in_tree(const struct pz_replayed_call *call, int64_t tree)
{
    const struct pz_choice *root = call->notes;
    return root && root->tree == tree;
}

/* Whether a call that ran during a watch could have held the watched call up. */
static bool is_concurrent(const struct pz_replayed_thread *thread,
                          const struct pz_replayed_call *call, const struct pz_watch *watch)
{
    /* Nothing that perfzone sees holds up a GPU zone. */
    if (pz_is_queue(watch->thread))
        return false;
    if (thread->index != watch->thread)
        return true;
    /* On the watched call's own thread, neither the calls inside it count, nor those around it. */
    if (is_in_tree(call, watch->tree))
        return false;
    return call->state.task || call->state.start_ns > watch->from_ns;
}

/* Finds or adds an overlap. Returns NULL if memory runs out. */
static struct pz_overlap *overlap_of(struct pz_focus *focus, size_t watch, uint64_t thread,
                                     uint32_t zone)
{
    uint64_t key = (uint64_t)watch << 48 ^ thread << 24 ^ zone;
    uintptr_t number = (uintptr_t)pz_map_get(&focus->overlap_numbers, key);
    if (number)
        return &pz_vector_at(&focus->overlaps, struct pz_overlap, number - 1);
    struct pz_overlap *overlap = pz_vector_push(&focus->overlaps, struct pz_overlap);
    if (!overlap)
        return NULL;
    *overlap = (struct pz_overlap){.watch = watch, .thread = thread, .zone = zone};
    return pz_map_put(&focus->overlap_numbers, key, (void *)focus->overlaps.count) ? overlap : NULL;
}

/* Ends the thread's stretch, in which `call` was innermost, and adds it to each watch that it
 * overlaps. */
static bool end_stretch(struct pz_focus *focus, struct pz_replayed_thread *thread,
                        const struct pz_replayed_call *call, uint64_t to_ns)
{
    uint64_t from_ns = thread->stretch_start_ns;
    thread->stretch_start_ns = thread->now_ns;
    while (call->state.flags & PZ_CALL_OMITTED)
        call = call->below;
    if (!focus->watch_count || call->state.flags & PZ_CALL_HIDDEN)
        return true;
    for (size_t at = first_watch_after(focus, from_ns);
         at < focus->watch_count && focus->watches[at].from_ns < to_ns; at++) {
        const struct pz_watch *watch = &focus->watches[at];
        uint64_t ns = pz_sub_or_zero(pz_min(to_ns, watch->to_ns), pz_max(from_ns, watch->from_ns));
        if (!ns || !is_concurrent(thread, call, watch))
            continue;
        struct pz_overlap *overlap = overlap_of(focus, at, thread->index, call->state.zone);
        if (!overlap)
            return false;
        overlap->ns += ns;
        if (to_ns <= watch->to_ns)
            overlap->ended_ns += ns;
    }
    return true;
}

static bool step(struct pz_sink *sink, struct pz_replayed_thread *thread)
{
    return end_stretch((struct pz_focus *)sink, thread, thread->top, thread->now_ns);
}

static bool begin(struct pz_sink *sink, struct pz_replayed_thread *thread,
                  struct pz_replayed_call *call, const struct pz_replayed_call *parent)
{
    struct pz_focus *focus = (struct pz_focus *)sink;
    const struct pz_choice *choice = choice_of(focus, call->state.id);
    struct pz_replayed_call root = {0};
    call->item = NULL;
    if (choice && choice->tree != PZ_SAME_TREE) {
        /* The call leaves its parent's tree, so a stand-in takes the parent's place. */
        root.notes = (void *)(uintptr_t)choice;
        if (choice->tree >= 0) {
            root.item = pz_summary_root(&focus->summary, (uint64_t)choice->tree);
            if (!root.item)
                return false;
        }
        parent = &root;
    }
    if (parent && parent->item) {
        call->notes = parent->notes;
        if (!pz_summary_enter(&focus->summary, call, parent->item))
            return false;
    }
    return end_stretch(focus, thread, call->below, thread->now_ns);
}

static bool add_items(struct pz_focus *focus, const struct pz_replayed_call *call,
                      uint64_t duration_ns)
{
    const struct pz_choice *choice = choice_of(focus, call->state.id);
    if (!choice || isnan(choice->items))
        return true;
    struct pz_node *node = call->item;
    if (!node->notes)
        node->notes = calloc(1, sizeof(struct pz_items));
    struct pz_items *items = node->notes;
    if (!items)
        return false;
    items->items += choice->items;
    items->calls++;
    items->total_ns += duration_ns;
    return true;
}

static bool end(struct pz_sink *sink, struct pz_replayed_thread *thread,
                const struct pz_replayed_call *call, const struct pz_call_result *result)
{
    struct pz_focus *focus = (struct pz_focus *)sink;
    bool unfinished = result->status == PZ_UNFINISHED;
    if (thread) {
        bool still_runs = unfinished && !thread->exited;
        if (!end_stretch(focus, thread, call, still_runs ? UINT64_MAX : thread->now_ns))
            return false;
        /* The calls around an unfinished one were never innermost again. */
        if (unfinished)
            thread->stretch_start_ns = UINT64_MAX;
    }
    if (!call->item)
        return true;
    if (!pz_summary_end(&focus->summary, call, result))
        return false;
    return unfinished ? true : add_items(focus, call, result->duration_ns);
}

void pz_focus_init(struct pz_focus *focus, const struct pz_catalog *catalog)
{
    *focus = (struct pz_focus){0};
    pz_summary_init(&focus->summary, catalog, SIZE_MAX);
    focus->summary.sink = (struct pz_sink){.begin = begin, .end = end, .step = step};
}

void pz_focus_free(struct pz_focus *focus)
{
    for (size_t at = 0; at < focus->summary.nodes.count; at++)
        free(pz_vector_at(&focus->summary.nodes, struct pz_node *, at)->notes);
    pz_summary_free(&focus->summary);
    pz_vector_free(&focus->overlaps);
    pz_map_free(&focus->overlap_numbers);
}
