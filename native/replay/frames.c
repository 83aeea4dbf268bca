/* Keeps the list of frames, and adds each call to its frame and its node. A call's `item` is its
 * node. The `notes` of a GPU zone are one more than the index of the frame that launched it. */

#include "replay/frame_tree.h"

enum { MAX_NODES = 1 << 17 };

/* A key of `children` is the parent's number, one of these, and a zone, name or thread. */
enum key_kind { BY_ZONE, BY_NAME, THREAD_ROOT, QUEUE_ROOT };

/* This stands for the node of a call that is too deep, or that came when there were too many. */
static struct pz_frame_node left_out;

static uint64_t key_of(const struct pz_frame_node *parent, enum key_kind kind, uint32_t number)
{
    return (uint64_t)(parent ? parent->number : 0) << 34 | (uint64_t)kind << 32 | number;
}

/* Returns NULL if memory runs out. */
static struct pz_frame_node *find_or_add(struct pz_frames *frames, struct pz_frame_node *parent,
                                         enum key_kind kind, uint32_t name)
{
    struct pz_frame_node *node = pz_map_get(&frames->children, key_of(parent, kind, name));
    if (node)
        return node;
    if (frames->nodes.count == MAX_NODES) {
        frames->has_left_out = true;
        return &left_out;
    }
    node = calloc(1, sizeof *node + sizeof *node->detail + pz_frame_event_bytes(frames));
    if (!node || !pz_vector_push_pointer(&frames->nodes, node)) {
        free(node);
        return NULL;
    }
    node->parent = parent;
    node->number = (uint32_t)frames->nodes.count;
    node->detail = (void *)(node + 1);
    node->is_automatic = name & PZ_AUTOMATIC_NAME;
    node->row = (struct pz_frame_row){.level = parent ? (uint16_t)(parent->row.level + 1) : 0,
                                      .gpu = parent ? parent->row.gpu : kind == QUEUE_ROOT,
                                      .name = pz_string_of_name(name)};
    return pz_map_put(&frames->children, key_of(parent, kind, name), node) ? node : NULL;
}

struct pz_frame_node *pz_frames_root(struct pz_frames *frames, bool gpu, uint32_t thread_or_name)
{
    if (gpu)
        return find_or_add(frames, NULL, QUEUE_ROOT, thread_or_name);
    return find_or_add(frames, NULL, THREAD_ROOT, pz_min(thread_or_name, PZ_FRAME_THREADS));
}

struct pz_frame_node *pz_frames_child(struct pz_frames *frames, struct pz_frame_node *parent,
                                      uint32_t name)
{
    if (!parent || parent == &left_out)
        return parent;
    return find_or_add(frames, parent, BY_NAME, name);
}

/* Zones of one name share a node, which is remembered under each of their numbers. */
static struct pz_frame_node *child_of(struct pz_frames *frames, struct pz_frame_node *parent,
                                      uint32_t zone)
{
    if (!parent || parent == &left_out)
        return parent;
    uint64_t key = key_of(parent, BY_ZONE, zone);
    struct pz_frame_node *node = pz_map_get(&frames->children, key);
    if (node)
        return node;
    node = find_or_add(frames, parent, BY_NAME, pz_catalog_name_of(frames->catalog, zone));
    if (!node || node == &left_out)
        return node;
    return pz_map_put(&frames->children, key, node) ? node : NULL;
}

static struct pz_frame_node *root_of(struct pz_frames *frames, uint64_t thread)
{
    if (pz_is_queue(thread))
        return pz_frames_root(frames, true, pz_queue_name(thread));
    return pz_frames_root(frames, false, (uint32_t)pz_min(thread, UINT32_MAX));
}

/* Finds a call's node from the calls around it. A call from a snapshot gets its node only in this
 * way, once those are known. Returns NULL if memory runs out. */
static struct pz_frame_node *node_of(struct pz_frames *frames, const struct pz_replayed_call *call)
{
    if (pz_likely(call->item))
        return call->item;
    if (call->state.depth >= PZ_FRAME_LEVELS)
        return &left_out;
    const struct pz_replayed_call *enclosing = call->enclosing;
    bool has_parent = enclosing && !(enclosing->state.flags & PZ_CALL_HIDDEN) &&
                      enclosing->state.depth + 1 == call->state.depth;
    struct pz_frame_node *parent =
        has_parent ? node_of(frames, enclosing) : root_of(frames, call->state.thread);
    return child_of(frames, parent, call->state.zone);
}

/* Zones mostly come in the same order as last time, which saves a look-up in the map. */
static bool begin(struct pz_sink *sink, struct pz_replayed_thread *thread,
                  struct pz_replayed_call *call, const struct pz_replayed_call *parent)
{
    struct pz_frames *frames = (struct pz_frames *)sink;
    if (pz_unlikely(!thread->item))
        thread->item = root_of(frames, thread->index);
    struct pz_frame_node *above = parent ? parent->item : thread->item;
    struct pz_frame_node *latest = above ? above->latest_child : NULL;
    struct pz_frame_node *node = latest ? latest->predicted_next : NULL;
    if (pz_unlikely(!node || node->zone != call->state.zone)) {
        call->item = NULL;
        node = node_of(frames, call);
        if (!node || node == &left_out || node->parent != above) {
            call->item = node;
            return node != NULL;
        }
        node->zone = call->state.zone;
        if (latest)
            latest->predicted_next = node;
    }
    call->item = above->latest_child = node;
    return true;
}

static bool annotate(struct pz_sink *sink, struct pz_replayed_call *call, const uint64_t *record)
{
    (void)sink;
    const struct pz_launch_record *launch = pz_launch_in(record);
    if (launch)
        call->notes = (void *)((uintptr_t)launch->frame + 1);
    return true;
}

static bool restore_open_call(struct pz_sink *sink, struct pz_replayed_call *call, uint64_t node,
                              struct pz_records values)
{
    (void)node;
    const uint64_t *record;
    while (pz_records_next(&values, &record))
        annotate(sink, call, record);
    return true;
}

enum search_key { BY_INDEX, BY_START };

/* A binary search for the newest frame whose key is at most `wanted`. If there is none, the result
 * is `frames->first`, which may be past the end. */
static size_t search(const struct pz_frames *frames, uint64_t wanted, enum search_key by)
{
    size_t low = frames->first, high = frames->list.count;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        const struct pz_frame_record *frame = &pz_frame_at(frames, middle)->record;
        uint64_t key = by == BY_INDEX ? frame->index : frame->start_ns;
        if (key <= wanted)
            low = middle;
        else
            high = middle;
    }
    return low;
}

struct pz_frame *pz_frames_find(const struct pz_frames *frames, uint64_t index)
{
    size_t at = search(frames, index, BY_INDEX);
    struct pz_frame *frame = at < frames->list.count ? pz_frame_at(frames, at) : NULL;
    return frame && frame->record.index == index ? frame : NULL;
}

/* Whether there is a frame at this place in the list, and the time falls in it. */
static bool holds(const struct pz_frames *frames, size_t at, uint64_t time_ns)
{
    return at >= frames->first && at < frames->list.count &&
           pz_frame_at(frames, at)->record.start_ns <= time_ns &&
           (at + 1 == frames->list.count || time_ns < pz_frame_at(frames, at + 1)->record.start_ns);
}

static struct pz_frame *frame_around(struct pz_frames *frames, uint64_t time_ns)
{
    if (pz_unlikely(!holds(frames, frames->hint, time_ns))) {
        frames->hint = search(frames, time_ns, BY_START);
        if (!holds(frames, frames->hint, time_ns))
            return NULL;
    }
    return pz_frame_at(frames, frames->hint);
}

/* Returns the node's latest cell if that is in this frame, and otherwise starts one there. Returns
 * NULL if memory runs out. */
static struct pz_frame_cell *cell_in(struct pz_frames *frames, struct pz_frame *frame,
                                     struct pz_frame_node *node, uint64_t start_ns)
{
    if (pz_likely(node->cell_frame == frame->record.index + 1))
        return (void *)((char *)frame->cells.items + node->cell_offset);
    size_t bytes = pz_frame_cell_bytes(frames);
    struct pz_frame_cell *cell = pz_vector_extend(&frame->cells, 1, bytes);
    if (cell) {
        memset(cell, 0, bytes);
        cell->node = node;
        cell->first_ns = start_ns;
        node->cell_frame = frame->record.index + 1;
        node->cell_offset = frame->cells.count - bytes;
    }
    return cell;
}

/* The call began `earlier_ns` before the frame did, so only the rest of its self time is surely
 * inside the frame. */
PZ_INLINE void add_call(const struct pz_catalog *catalog, struct pz_frame_cell *cell,
                        const struct pz_replayed_call *call, const struct pz_call_result *result,
                        uint64_t earlier_ns)
{
    cell->calls++;
    cell->total_ns += pz_sub_or_zero(result->duration_ns, call->state.yielded_ns);
    cell->self_ns += pz_sub_or_zero(result->self_ns, earlier_ns);
    if (pz_likely(!result->counts && !result->missing)) {
        cell->plain_ns += result->active_ns;
        return;
    }
    for (uint32_t event = 0; event < catalog->events; event++) {
        bool is_missing = result->missing >> event & 1;
        int64_t value = is_missing ? -1 : (int64_t)pz_event_value(catalog, result, event);
        pz_add_event(&cell->events[event], value);
    }
}

PZ_INLINE struct pz_frame *owner_of(struct pz_frames *frames, const struct pz_replayed_call *call,
                                    const struct pz_call_result *result)
{
    if (result->status == PZ_UNFINISHED)
        return NULL;
    if (pz_unlikely(pz_is_queue(call->state.thread)))
        return pz_frames_find(frames, (uintptr_t)call->notes - 1);
    return frame_around(frames, call->state.start_ns + result->duration_ns);
}

struct pz_frame *pz_frames_owner(struct pz_frames *frames, const struct pz_replayed_call *call,
                                 const struct pz_call_result *result)
{
    return owner_of(frames, call, result);
}

static bool end(struct pz_sink *sink, struct pz_replayed_thread *thread,
                const struct pz_replayed_call *call, const struct pz_call_result *result)
{
    (void)thread;
    struct pz_frames *frames = (struct pz_frames *)sink;
    bool gpu = pz_is_queue(call->state.thread);
    struct pz_frame *frame = owner_of(frames, call, result);
    if (!frame)
        return true;
    if (frame->role == PZ_UNCHOSEN && (!frames->keeps_cells || frames->wanted))
        return true;
    struct pz_frame_node *node = pz_likely(call->item) ? call->item : node_of(frames, call);
    if (!node || node == &left_out)
        return node != NULL;

    uint64_t earlier_ns = gpu ? 0 : pz_sub_or_zero(frame->record.start_ns, call->state.start_ns);
    frame->has_gpu |= gpu;
    if (frames->keeps_cells) {
        struct pz_frame_cell *cell = cell_in(frames, frame, node, call->state.start_ns);
        if (cell)
            add_call(frames->catalog, cell, call, result, earlier_ns);
        return cell != NULL;
    }
    /* The frames are already chosen, so the call goes to the result, through a cell of its own. */
    uint64_t words[sizeof(struct pz_frame_cell) / 8 + PZ_MAX_EVENTS];
    struct pz_frame_cell *alone = (void *)words;
    *alone = (struct pz_frame_cell){.node = node, .first_ns = call->state.start_ns};
    memset(alone->events, 0, pz_frame_event_bytes(frames));
    add_call(frames->catalog, alone, call, result, earlier_ns);
    return pz_frames_count(frames, frame, alone);
}

void pz_frames_init(struct pz_frames *frames, const struct pz_catalog *catalog, bool keeps_cells)
{
    *frames = (struct pz_frames){.sink = {.begin = begin,
                                          .end = end,
                                          .annotate = annotate,
                                          .restore_open_call = restore_open_call},
                                 .catalog = catalog,
                                 .keeps_cells = keeps_cells};
}

bool pz_frames_add(struct pz_frames *frames, struct pz_frame_record record)
{
    struct pz_frame *frame = pz_vector_push(&frames->list, struct pz_frame);
    if (!frame)
        return false;
    *frame = (struct pz_frame){.record = record};
    bool has_previous = frames->list.count > frames->first + 1;
    if (has_previous && frame[-1].record.index + 1 == record.index)
        frame[-1].end_ns = record.start_ns;
    return true;
}

void pz_frames_keep(struct pz_frames *frames, size_t count)
{
    for (; frames->list.count - frames->first > count; frames->first++)
        pz_vector_free(&pz_frame_at(frames, frames->first)->cells);
    if (frames->first > frames->list.count / 2) {
        frames->list.count -= frames->first;
        memmove(frames->list.items, pz_frame_at(frames, frames->first),
                frames->list.count * sizeof(struct pz_frame));
        frames->first = 0;
    }
}

void pz_frames_clear(struct pz_frames *frames)
{
    pz_frames_keep(frames, 1);
    for (size_t at = frames->first; at < frames->list.count; at++) {
        pz_vector_free(&pz_frame_at(frames, at)->cells);
        pz_frame_at(frames, at)->has_gpu = false;
    }
    for (size_t at = 0; at < frames->nodes.count; at++)
        pz_vector_at(&frames->nodes, struct pz_frame_node *, at)->cell_frame = 0;
}

void pz_frames_free(struct pz_frames *frames)
{
    pz_frames_keep(frames, 0);
    for (size_t at = 0; at < frames->nodes.count; at++)
        free(pz_vector_at(&frames->nodes, void *, at));
    pz_vector_free(&frames->list);
    pz_vector_free(&frames->nodes);
    pz_vector_free(&frames->counted);
    pz_map_free(&frames->children);
}
