/* pz_average_frames. It nests a list's calls by their depths, and leaves the adding up and the
 * order of the rows to the code that does those for the history. */

#include "api/frames.h"
#include "record/base/text.h"
#include "replay/frame_rows.h"
#include "replay/frame_tree.h"

/* A call, with what it is sorted by. */
struct placed_zone {
    const pz_frame_zone *zone;
    uint32_t root;  /* its thread, or the string that names its queue */
    uint32_t frame; /* its place among the frames */
    uint32_t scope; /* Only calls with the same one nest. On the GPU it is the frame. */
};

static int by_root_and_start(const void *left, const void *right)
{
    const struct placed_zone *a = left, *b = right;
    if (a->scope != b->scope)
        return a->scope < b->scope ? -1 : 1;
    if (a->root != b->root)
        return a->root < b->root ? -1 : 1;
    if (a->zone->start_ns != b->zone->start_ns)
        return a->zone->start_ns < b->zone->start_ns ? -1 : 1;
    if (a->zone->depth != b->zone->depth)
        return a->zone->depth < b->zone->depth ? -1 : 1;
    return pz_compare_numbers(a->zone, b->zone);
}

/* Finding a string takes the recorder's lock, so `strings` keeps one more than that of each name's
 * address. */
static uint32_t string_of(struct pz_map *strings, const char *name)
{
    uintptr_t known = (uintptr_t)pz_map_get(strings, (uintptr_t)name);
    if (known)
        return (uint32_t)(known - 1);
    uint32_t string = name && *name ? pz_private_string(pz_text_of(name)) : 0;
    pz_map_put(strings, (uintptr_t)name, (void *)((uintptr_t)string + 1));
    return string;
}

/* Adds the list's frames, all of them chosen, and appends the calls of one side. */
static bool add_frames(struct pz_frames *frames, const pz_frame_list *list, pz_side side,
                       struct pz_map *strings, struct pz_vector *placed)
{
    bool gpu = side == PZ_GPU_ZONES;
    for (uint32_t at = 0; at < list->count; at++) {
        const pz_raw_frame *raw = &list->frames[at];
        struct pz_frame *frame = pz_vector_push(&frames->list, struct pz_frame);
        if (!frame)
            return false;
        *frame = (struct pz_frame){.record = {(uint64_t)raw->index, raw->start_ns, 0},
                                   .end_ns = pz_max(raw->start_ns, raw->end_ns),
                                   .role = PZ_ORDINARY,
                                   .has_gpu = gpu && raw->zone_count[side]};
        for (size_t number = 0; number < raw->zone_count[side]; number++) {
            const pz_frame_zone *zone = &raw->zones[side][number];
            struct placed_zone *place = pz_vector_push(placed, struct placed_zone);
            if (!place)
                return false;
            if (gpu) {
                uint32_t queue = string_of(strings, pz_queue_or_default(zone->queue));
                *place = (struct placed_zone){zone, queue, at, at};
            } else {
                *place = (struct placed_zone){zone, zone->thread, at, 0};
            }
        }
    }
    return true;
}

static bool is_inside(const struct placed_zone *inner, const struct placed_zone *outer)
{
    return inner->scope == outer->scope && inner->root == outer->root &&
           inner->zone->depth > outer->zone->depth && inner->zone->start_ns <= outer->zone->end_ns;
}

static bool count_zones(struct pz_frames *frames, const struct pz_vector *sorted, bool gpu,
                        struct pz_map *strings)
{
    struct {
        const struct placed_zone *placed;
        struct pz_frame_node *node;
    } open[PZ_FRAME_LEVELS];
    size_t depth = 0;
    for (size_t at = 0; at < sorted->count; at++) {
        const struct placed_zone *placed = &pz_vector_at(sorted, struct placed_zone, at);
        const pz_frame_zone *zone = placed->zone;
        while (depth && !is_inside(placed, open[depth - 1].placed))
            depth--;
        if (depth == PZ_FRAME_LEVELS)
            continue;
        struct pz_frame_node *parent =
            depth ? open[depth - 1].node : pz_frames_root(frames, gpu, placed->root);
        uint32_t name = string_of(strings, zone->name);
        struct pz_frame_cell cell = {.node = pz_frames_child(frames, parent, name),
                                     .calls = 1,
                                     .total_ns = pz_sub_or_zero(zone->end_ns, zone->start_ns),
                                     .first_ns = zone->start_ns};
        if (!cell.node)
            return false;
        open[depth].placed = placed;
        open[depth++].node = cell.node;
        if (!pz_is_left_out(cell.node) &&
            !pz_frames_count(frames, pz_frame_at(frames, placed->frame), &cell))
            return false;
    }
    return true;
}

pz_frame_tree *pz_average_frames(pz_side side, const pz_frame_list *list)
{
    if (!list)
        return NULL;
    side = side == PZ_GPU_ZONES ? PZ_GPU_ZONES : PZ_CPU_ZONES;
    static const struct pz_catalog no_events;
    struct pz_frames frames;
    pz_frames_init(&frames, &no_events, false);
    struct pz_vector placed = {0};
    struct pz_map strings = {0};
    struct pz_frame_report report = {0};
    bool ok = add_frames(&frames, list, side, &strings, &placed);
    if (ok && placed.count)
        qsort(placed.items, placed.count, sizeof(struct placed_zone), by_root_and_start);
    if (ok)
        ok = count_zones(&frames, &placed, side == PZ_GPU_ZONES, &strings);
    if (ok)
        ok = pz_frames_report(&frames, &report);
    pz_frame_tree *tree = ok ? pz_named_tree(&report, side, list) : NULL;
    if (!list->count)
        pz_tree_set_problem(tree, list->problem ? list->problem : "the list has no frames");
    pz_frame_report_free(&report);
    pz_vector_free(&placed);
    pz_map_free(&strings);
    pz_frames_free(&frames);
    return tree;
}
