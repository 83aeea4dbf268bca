/* Chooses frames, and lays their totals out as rows. */

#include "replay/frame_tree.h"

/* With fewer frames than this, none is called typical or slow. */
enum { MIN_FRAMES_TO_COMPARE = 4 };

static uint64_t duration_of(const struct pz_frame *frame)
{
    return frame->end_ns - frame->record.start_ns;
}

static int by_duration(const void *left, const void *right)
{
    const struct pz_frame *a = *(struct pz_frame *const *)left,
                          *b = *(struct pz_frame *const *)right;
    if (duration_of(a) != duration_of(b))
        return duration_of(a) < duration_of(b) ? -1 : 1;
    return pz_compare_numbers(b, a); /* Of two equal frames, the earlier counts as the slower. */
}

/* The frames in the interquartile range are typical, and the slowest come from above it. */
static void give_roles(struct pz_frame **chosen, size_t count)
{
    qsort(chosen, count, sizeof *chosen, by_duration);
    for (size_t at = count / 4; at < count - count / 4; at++)
        chosen[at]->role = PZ_TYPICAL;
    for (size_t rank = 0; rank < pz_min(count / 4, PZ_SLOWEST_FRAMES); rank++)
        chosen[count - 1 - rank]->role = (uint8_t)(PZ_SLOWEST + rank);
}

bool pz_frames_choose(struct pz_frames *frames, struct pz_window window, size_t last)
{
    struct pz_vector chosen = {0};
    bool ok = true;
    for (size_t at = frames->list.count; ok && at > frames->first && chosen.count < last; at--) {
        struct pz_frame *frame = pz_frame_at(frames, at - 1);
        if (!frame->end_ns || frame->record.start_ns < window.from_ns ||
            frame->end_ns > window.to_ns)
            continue;
        if (frames->wanted && !pz_ids_contain(frames->wanted, frame->record.index))
            continue;
        ok = pz_vector_push_pointer(&chosen, frame);
        if (ok)
            frame->role = PZ_ORDINARY;
    }
    if (chosen.count >= MIN_FRAMES_TO_COMPARE)
        give_roles(chosen.items, chosen.count);
    pz_vector_free(&chosen);
    return ok;
}

/* Lists a node and its ancestors as counted, and notes the earliest start under each. */
static bool mark_counted(struct pz_frames *frames, struct pz_frame_node *node, uint64_t first_ns)
{
    for (; node && (!node->counted || first_ns < node->first_ns); node = node->parent) {
        if (!node->counted && !pz_vector_push_pointer(&frames->counted, node))
            return false;
        node->counted = true;
        node->first_ns = first_ns;
    }
    return true;
}

bool pz_frames_count(struct pz_frames *frames, const struct pz_frame *frame,
                     const struct pz_frame_cell *cell)
{
    struct pz_frame_node *node = cell->node;
    if (!mark_counted(frames, node, cell->first_ns))
        return false;
    node->row.calls += cell->calls;
    node->row.total_ns += cell->total_ns;
    if (frame->role == PZ_TYPICAL)
        node->detail->typical_self_ns += cell->self_ns;
    else if (frame->role >= PZ_SLOWEST)
        node->detail->slow_self_ns[frame->role - PZ_SLOWEST] += cell->self_ns;
    for (uint32_t event = 0; event < frames->catalog->events; event++) {
        pz_add_event(&node->detail->events[event], cell->events[event]);
        /* A call that counted nothing never left the CPU. */
        if (frames->catalog->off_cpu_events >> event & 1)
            pz_add_event(&node->detail->events[event], (int64_t)cell->plain_ns);
    }
    return true;
}

static bool add_frame(struct pz_frames *frames, const struct pz_frame *frame,
                      struct pz_frame_report *report)
{
    struct pz_frame_span *span = pz_vector_push(&report->spans, struct pz_frame_span);
    if (!span)
        return false;
    *span = (struct pz_frame_span){frame->record.index, frame->record.start_ns, duration_of(frame),
                                   frame->record.thread, frame->role - PZ_SLOWEST};
    if (frame->has_gpu)
        report->gpu_frames++;
    size_t bytes = pz_frame_cell_bytes(frames);
    for (size_t offset = 0; offset < frame->cells.count; offset += bytes)
        if (!pz_frames_count(frames, frame, (void *)((char *)frame->cells.items + offset)))
            return false;
    return true;
}

/* The key that orders siblings. Threads go by their numbers, and all else by when it was first
 * seen. */
static uint64_t place_of(const struct pz_frame_node *node)
{
    return node->parent || node->row.gpu ? node->first_ns : node->row.name;
}

static int deepest_and_latest_first(const void *left, const void *right)
{
    const struct pz_frame_node *a = *(struct pz_frame_node *const *)left,
                               *b = *(struct pz_frame_node *const *)right;
    if (a->row.level != b->row.level)
        return a->row.level > b->row.level ? -1 : 1;
    if (a->row.gpu != b->row.gpu)
        return a->row.gpu ? -1 : 1;
    if (place_of(a) != place_of(b))
        return place_of(a) > place_of(b) ? -1 : 1;
    return pz_compare_numbers(b->number, a->number);
}

/* Links the counted nodes into trees, and returns the first root. Each node is put at the front of
 * its parent's list, so they are taken in reverse order. A node with no calls of its own gets the
 * totals of its children. */
static struct pz_frame_node *link_counted(struct pz_frames *frames)
{
    struct pz_frame_node **nodes = frames->counted.items, *roots = NULL;
    if (nodes)
        qsort(nodes, frames->counted.count, sizeof *nodes, deepest_and_latest_first);
    for (size_t at = 0; at < frames->counted.count; at++) {
        struct pz_frame_node *node = nodes[at], *parent = node->parent;
        struct pz_frame_node **first = parent ? &parent->first_child : &roots;
        node->next = *first;
        *first = node;
        if (parent && !parent->row.calls) {
            parent->row.total_ns += node->row.total_ns;
            for (uint32_t event = 0; event < frames->catalog->events; event++)
                pz_add_event(&parent->detail->events[event], node->detail->events[event]);
        }
    }
    return roots;
}

/* Whether the garbage collector's zone is among those counted, and so is another of its name. */
static bool collector_needs_alias(const struct pz_frames *frames)
{
    struct pz_frame_node *const *nodes = frames->counted.items;
    const struct pz_frame_node *collector = NULL;
    for (size_t at = 0; at < frames->counted.count && !collector; at++)
        if (nodes[at]->is_automatic)
            collector = nodes[at];
    for (size_t at = 0; collector && at < frames->counted.count; at++)
        if (nodes[at]->parent && !nodes[at]->is_automatic &&
            nodes[at]->row.name == collector->row.name)
            return true;
    return false;
}

/* Appends the rows of a node, its descendants and its later siblings, in pre-order. */
static bool lay_out(struct pz_frame_node *node, size_t detail_bytes, bool with_alias,
                    struct pz_frame_report *report)
{
    for (; node; node = node->next) {
        struct pz_frame_row *row = pz_vector_push(&report->rows, struct pz_frame_row);
        void *detail = row ? pz_vector_extend(&report->details, 1, detail_bytes) : NULL;
        if (!detail)
            return false;
        node->row_number = report->rows.count - 1;
        *row = node->row;
        if (with_alias && node->is_automatic)
            row->name = PZ_AUTOMATIC_NAME;
        memcpy(detail, node->detail, detail_bytes);
        if (!lay_out(node->first_child, detail_bytes, with_alias, report))
            return false;
    }
    return true;
}

bool pz_frames_report(struct pz_frames *frames, struct pz_frame_report *report)
{
    bool ok = true;
    for (size_t at = frames->first; at < frames->list.count; at++) {
        struct pz_frame *frame = pz_frame_at(frames, at);
        if (ok && frame->role != PZ_UNCHOSEN)
            ok = add_frame(frames, frame, report);
        frame->role = PZ_UNCHOSEN;
    }
    size_t detail_bytes = sizeof(struct pz_frame_detail) + pz_frame_event_bytes(frames);
    bool with_alias = collector_needs_alias(frames);
    if (ok)
        ok = lay_out(link_counted(frames), detail_bytes, with_alias, report);
    report->has_left_out = frames->has_left_out;

    /* The live history makes more reports from the same nodes. */
    while (frames->counted.count) {
        struct pz_frame_node *node =
            pz_vector_at(&frames->counted, struct pz_frame_node *, --frames->counted.count);
        node->counted = false;
        node->first_child = NULL;
        node->row.calls = node->row.total_ns = 0;
        memset(node->detail, 0, detail_bytes);
    }
    return ok;
}

bool pz_frames_itemize(const struct pz_frames *frames, struct pz_vector *items)
{
    size_t bytes = pz_frame_cell_bytes(frames);
    for (size_t at = frames->first; at < frames->list.count; at++) {
        const struct pz_frame *frame = pz_frame_at(frames, at);
        for (size_t offset = 0; offset < frame->cells.count; offset += bytes) {
            const struct pz_frame_cell *cell = (void *)((char *)frame->cells.items + offset);
            struct pz_frame_item *item = pz_vector_push(items, struct pz_frame_item);
            if (!item)
                return false;
            *item = (struct pz_frame_item){frame->record.index, cell->node->row_number, cell->calls,
                                           cell->self_ns};
        }
    }
    return true;
}

void pz_frame_report_free(struct pz_frame_report *report)
{
    pz_vector_free(&report->rows);
    pz_vector_free(&report->details);
    pz_vector_free(&report->spans);
}
