/* Adds up the chosen calls, and measures what ran at the same time as them. A call's `item` is its
 * node, or NULL if it is in no tree. Its `notes` are the choice that began its tree. */

#include "replay/focus.h"

#include "replay/kept_call.h"
#include "replay/off_cpu.h"

/* A thread's `item`. It has one only if there are watches. */
struct thread_state {
    struct pz_thread_time so_far;
    struct pz_off_cpu off_cpu; /* in the present stretch */
    uint64_t last_unseen_ns;   /* when a call with unseen steps was last the innermost */
};

struct stretch {
    const struct pz_replayed_call *call;
    uint64_t from_ns, to_ns;
    struct pz_off_cpu off_cpu;
};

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
    return call->state.task || call->state.start_ns > watch->times.from_ns;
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

static bool knows_cpu_time(const struct pz_focus *focus, const struct pz_replayed_thread *thread)
{
    return !pz_is_queue(thread->index) && focus->summary.catalog->off_cpu_events & ~thread->missing;
}

/* Adds a stretch to each watch that it overlaps. */
static bool add_overlaps(struct pz_focus *focus, const struct pz_replayed_thread *thread,
                         const struct stretch *stretch)
{
    uint64_t from_ns = stretch->from_ns, to_ns = stretch->to_ns;
    size_t first = pz_first_span_after(focus->watches, sizeof *focus->watches, focus->watch_count,
                                       &focus->watch_hint, from_ns);
    for (size_t at = first; at < focus->watch_count && focus->watches[at].times.from_ns < to_ns;
         at++) {
        const struct pz_watch *watch = &focus->watches[at];
        uint64_t ns = pz_sub_or_zero(pz_min(to_ns, watch->times.to_ns),
                                     pz_max(from_ns, watch->times.from_ns));
        if (thread->index == watch->thread)
            ns = pz_sub_or_zero(ns, stretch->off_cpu.preempted_ns);
        if (!ns || !is_concurrent(thread, stretch->call, watch))
            continue;
        struct pz_overlap *overlap =
            overlap_of(focus, at, thread->index, stretch->call->state.zone);
        if (!overlap)
            return false;
        overlap->ns += ns;
    }
    return true;
}

/* Lists a stretch if it is a long one of a call in a tree. Returns false if memory runs out. */
static bool list_if_long(struct pz_focus *focus, const struct pz_replayed_thread *thread,
                         const struct stretch *stretch, bool is_await)
{
    const struct pz_node *node = stretch->call->item;
    const struct pz_choice *root = stretch->call->notes;
    if (!node || !root || stretch->to_ns == UINT64_MAX || pz_is_queue(thread->index) ||
        stretch->to_ns - stretch->from_ns < root->long_ns)
        return true;
    struct pz_long_stretch *listed = pz_vector_push(&focus->long_stretches, struct pz_long_stretch);
    if (!listed)
        return false;
    *listed = (struct pz_long_stretch){
        .node = node->index,
        .thread = thread->index,
        .from_ns = stretch->from_ns,
        .to_ns = stretch->to_ns,
        .blocked_ns = pz_sub_or_zero(stretch->off_cpu.ns, stretch->off_cpu.preempted_ns),
        .preempted_ns = stretch->off_cpu.preempted_ns,
        .preemptions = pz_preemptions_in(stretch->off_cpu),
        .is_await = is_await};
    return true;
}

/* Finds or makes a thread's state. Returns NULL if memory runs out. */
static struct thread_state *state_of(struct pz_focus *focus, struct pz_replayed_thread *thread)
{
    if (thread->item)
        return thread->item;
    struct thread_state *state = calloc(1, sizeof *state);
    if (!state || !pz_vector_push_pointer(&focus->threads, state)) {
        free(state);
        return NULL;
    }
    thread->item = state;
    return state;
}

/* Finds a node's thread time, which starts at zero. Returns NULL if memory runs out. */
static struct pz_thread_time *thread_time_of(struct pz_focus *focus, const struct pz_node *node)
{
    while (focus->thread_times.count <= node->index) {
        struct pz_thread_time *added = pz_vector_push(&focus->thread_times, struct pz_thread_time);
        if (!added)
            return NULL;
        *added = (struct pz_thread_time){0};
    }
    return &pz_vector_at(&focus->thread_times, struct pz_thread_time, node->index);
}

/* Adds a stretch to the thread's totals. Its CPU time is *seen* if its call was surely running. */
static bool add_to_thread(struct pz_focus *focus, struct thread_state *state,
                          const struct stretch *stretch)
{
    state->so_far.off_cpu_ns += stretch->off_cpu.ns;
    state->so_far.preempted_ns += stretch->off_cpu.preempted_ns;
    state->so_far.preemptions += pz_preemptions_in(stretch->off_cpu);

    const struct pz_replayed_call *call = stretch->call;
    if (call->state.flags & PZ_CALL_UNSEEN)
        state->last_unseen_ns = stretch->to_ns;
    /* A call around an event loop is the innermost while a task with no open call runs. */
    bool is_around_unseen = !call->state.steps && call->state.start_ns < state->last_unseen_ns;
    if (call->state.flags & (PZ_CALL_HIDDEN | PZ_CALL_UNSEEN) || is_around_unseen)
        return true;
    uint64_t cpu_ns = pz_sub_or_zero(stretch->to_ns - stretch->from_ns, stretch->off_cpu.ns);
    state->so_far.seen_cpu_ns += cpu_ns;
    if (!call->item)
        return true;
    struct pz_thread_time *time = thread_time_of(focus, call->item);
    if (time)
        time->own_cpu_ns += cpu_ns;
    return time != NULL;
}

/* Ends the thread's stretch, in which `call` was innermost. */
static bool end_stretch(struct pz_focus *focus, struct pz_replayed_thread *thread,
                        const struct pz_replayed_call *call, uint64_t to_ns)
{
    if (!focus->watch_count)
        return true;
    struct thread_state *state = state_of(focus, thread);
    if (!state)
        return false;
    while (call->state.flags & PZ_CALL_OMITTED)
        call = call->below;
    struct stretch stretch = {.call = call,
                              .from_ns = pz_min(thread->stretch_start_ns, to_ns),
                              .to_ns = to_ns,
                              .off_cpu = state->off_cpu};
    thread->stretch_start_ns = thread->now_ns;
    state->off_cpu = (struct pz_off_cpu){0};
    if (!add_to_thread(focus, state, &stretch))
        return false;
    /* A call whose steps are unseen may have been suspended throughout. */
    if (call->state.flags & (PZ_CALL_HIDDEN | PZ_CALL_UNSEEN))
        return true;
    return add_overlaps(focus, thread, &stretch) && list_if_long(focus, thread, &stretch, false);
}

static bool count(struct pz_sink *sink, struct pz_replayed_thread *thread, uint32_t event,
                  uint64_t increase)
{
    struct pz_focus *focus = (struct pz_focus *)sink;
    if (!focus->watch_count)
        return true;
    struct thread_state *state = state_of(focus, thread);
    if (!state)
        return false;
    pz_off_cpu_count(&state->off_cpu, focus->summary.catalog, event, increase);
    return true;
}

/* A node's thread time is the thread's totals at each end, less those at each begin. So these are
 * subtracted at the begin, where they wrap around, and no call needs to keep them. */
static bool begin_thread_time(struct pz_focus *focus, struct pz_replayed_thread *thread,
                              const struct pz_replayed_call *call)
{
    struct pz_thread_time *so_far = &((struct thread_state *)thread->item)->so_far;
    so_far->calls++;
    if (!call->item)
        return true;
    struct pz_thread_time *time = thread_time_of(focus, call->item);
    if (!time)
        return false;
    time->off_cpu_ns -= so_far->off_cpu_ns;
    time->preempted_ns -= so_far->preempted_ns;
    time->preemptions -= so_far->preemptions;
    time->seen_cpu_ns -= so_far->seen_cpu_ns;
    time->calls -= so_far->calls;
    time->unmeasured++;
    return true;
}

static bool end_thread_time(struct pz_focus *focus, const struct pz_replayed_thread *thread,
                            const struct pz_replayed_call *call)
{
    if (thread->index != call->state.thread || !knows_cpu_time(focus, thread))
        return true;
    const struct pz_thread_time *so_far = &((const struct thread_state *)thread->item)->so_far;
    struct pz_thread_time *time = thread_time_of(focus, call->item);
    if (!time)
        return false;
    time->off_cpu_ns += so_far->off_cpu_ns;
    time->preempted_ns += so_far->preempted_ns;
    time->preemptions += so_far->preemptions;
    time->seen_cpu_ns += so_far->seen_cpu_ns;
    time->calls += so_far->calls;
    time->steps += call->state.steps;
    time->unmeasured--;
    return true;
}

static bool step(struct pz_sink *sink, struct pz_replayed_thread *thread)
{
    return end_stretch((struct pz_focus *)sink, thread, thread->top, thread->now_ns);
}

/* Of the calls that an await has suspended, only the innermost has it as its own. */
static bool stepped(struct pz_sink *sink, struct pz_replayed_thread *thread,
                    const struct pz_replayed_call *call)
{
    struct pz_focus *focus = (struct pz_focus *)sink;
    bool has_awaited = call == thread->top && call->state.suspension == PZ_AWAITS;
    if (!focus->watch_count || !has_awaited || call->open_children ||
        call->state.flags & PZ_CALL_HIDDEN)
        return true;
    uint64_t from_ns = pz_min(call->state.paused_since_ns, thread->now_ns);
    struct stretch stretch = {.call = call,
                              .from_ns = from_ns,
                              .to_ns = thread->now_ns,
                              .off_cpu = {.ns = thread->now_ns - from_ns}};
    return list_if_long(focus, thread, &stretch, true);
}

/* Gives a call its node in the tree that its choice names, whatever tree its parent is in. */
static bool enter_tree(struct pz_focus *focus, struct pz_replayed_call *call,
                       const struct pz_choice *choice)
{
    struct pz_node *root = pz_summary_root(&focus->summary, (uint64_t)choice->tree);
    if (!root)
        return false;
    call->notes = (void *)(uintptr_t)choice;
    return pz_summary_enter(&focus->summary, call, root);
}

static bool begin(struct pz_sink *sink, struct pz_replayed_thread *thread,
                  struct pz_replayed_call *call, const struct pz_replayed_call *parent)
{
    struct pz_focus *focus = (struct pz_focus *)sink;
    const struct pz_choice *choice = choice_of(focus, call->state.id);
    call->item = NULL;
    if (choice) {
        if (!enter_tree(focus, call, choice))
            return false;
    } else if (parent && parent->item && !(call->state.flags & PZ_CALL_MADE_UP)) {
        call->notes = parent->notes;
        if (!pz_summary_enter(&focus->summary, call, parent->item) ||
            !pz_ids_add(&focus->followed, call->state.id))
            return false;
    }
    if (!focus->watch_count)
        return true;
    return end_stretch(focus, thread, call->below, thread->now_ns) &&
           begin_thread_time(focus, thread, call);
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
    if (unfinished || !focus->watch_count || !thread)
        return true;
    return end_thread_time(focus, thread, call);
}

/* Gives a row its node, or NULL if it is in no tree. Returns false if memory runs out. */
static bool enter_row(struct pz_focus *focus, struct pz_replayed_call *call)
{
    const struct pz_choice *choice = choice_of(focus, call->state.id);
    struct pz_node *above = pz_map_get(&focus->restored, call->state.parent_id);
    if (choice) {
        above = pz_summary_root(&focus->summary, (uint64_t)choice->tree);
        if (!above)
            return false;
    }
    if (!above)
        return true;
    return pz_summary_enter(&focus->summary, call, above) &&
           pz_map_put(&focus->restored, call->state.id, call->item);
}

static bool add_kept_thread_time(struct pz_focus *focus, const struct pz_kept_call *kept)
{
    struct pz_thread_time *time = thread_time_of(focus, kept->call.item);
    if (!time)
        return false;
    time->off_cpu_ns += kept->meanwhile.off_cpu_ns;
    time->preempted_ns += kept->meanwhile.preempted_ns;
    time->preemptions += kept->meanwhile.preemptions;
    time->steps += kept->call.state.steps;
    /* Dividing unseen steps takes the thread's other calls, which have not been kept. */
    time->unmeasured += !kept->meanwhile.is_known || kept->call.state.flags & PZ_CALL_UNSEEN;
    return true;
}

/* Only the rows of a service's history have all their children, and those come after them. Nothing
 * is known of what else ran meanwhile. */
static bool restore(struct pz_sink *sink, const uint64_t *record, struct pz_records values)
{
    struct pz_focus *focus = (struct pz_focus *)sink;
    const struct pz_row_record *row = pz_row_in(record);
    if (!row || !(choice_of(focus, (uint64_t)row->call_id) ||
                  pz_map_get(&focus->restored, (uint64_t)row->parent_id)))
        return true;
    struct pz_kept_call kept;
    if (!pz_kept_call_load(&kept, focus->summary.catalog, record, values))
        return true;
    if (!enter_row(focus, &kept.call))
        return false;
    if (!kept.call.item)
        return true;
    if (!pz_summary_end(&focus->summary, &kept.call, &kept.result))
        return false;
    if (kept.result.status == PZ_UNFINISHED || !focus->watch_count)
        return true;
    return add_kept_thread_time(focus, &kept);
}

void pz_focus_init(struct pz_focus *focus, const struct pz_catalog *catalog)
{
    *focus = (struct pz_focus){0};
    pz_summary_init(&focus->summary, catalog, SIZE_MAX);
    focus->summary.sink = (struct pz_sink){.begin = begin,
                                           .end = end,
                                           .step = step,
                                           .stepped = stepped,
                                           .count = count,
                                           .restore = restore};
}

bool pz_focus_find_interest(struct pz_focus *focus)
{
    for (size_t at = 0; at < focus->choice_count; at++)
        if (!pz_ids_add(&focus->followed, focus->choices[at].call))
            return false;
    struct pz_window *spans = pz_vector_extend(&focus->spans, sizeof *spans, focus->watch_count);
    for (size_t at = 0; spans && at < focus->watch_count; at++)
        spans[at] = (struct pz_window){focus->watches[at].times.from_ns,
                                       focus->watches[at].times.max_to_ns};
    focus->interest = (struct pz_interest){.calls = &focus->followed,
                                           .spans = spans,
                                           .span_count = focus->watch_count,
                                           .needs_ancestors = focus->watch_count > 0};
    return spans != NULL;
}

void pz_focus_free(struct pz_focus *focus)
{
    pz_ids_free(&focus->followed);
    pz_vector_free(&focus->spans);
    pz_summary_free(&focus->summary);
    for (size_t at = 0; at < focus->threads.count; at++)
        free(pz_vector_at(&focus->threads, struct thread_state *, at));
    pz_vector_free(&focus->threads);
    pz_vector_free(&focus->thread_times);
    pz_vector_free(&focus->long_stretches);
    pz_vector_free(&focus->overlaps);
    pz_map_free(&focus->overlap_numbers);
    pz_map_free(&focus->restored);
}
