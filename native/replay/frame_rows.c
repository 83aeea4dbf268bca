/* Turns totals into the rows of the average frame, and filters and sorts those. */

#include "replay/frame_rows.h"

#include <math.h>

#include "support/bytes.h"

/* The rows of a tree that is being made. */
struct draft {
    struct pz_vector rows; /* one whose name is NULL has it next in `names` */
    struct pz_bytes names;
    bool failed;
};

static void add_row(struct draft *draft, pz_row row, bool copies_name)
{
    if (copies_name) {
        size_t size = pz_row_name_size(&row);
        pz_add_bytes(&draft->names, row.name, size);
        pz_add_bytes(&draft->names, "", 1);
        row.name = NULL;
        row.name_size_ = size;
    }
    pz_row *place = pz_vector_push(&draft->rows, pz_row);
    if (place)
        *place = row;
    else
        draft->failed = true;
}

static void copy_rows(const struct draft *draft, pz_row *rows)
{
    size_t count = draft->rows.count;
    const pz_row *drafted = draft->rows.items;
    char *name = (char *)(rows + count);
    if (draft->names.held.count)
        memcpy(name, draft->names.held.items, draft->names.held.count);
    for (size_t at = 0; at < count; at++) {
        pz_row *row = &rows[at];
        *row = drafted[at];
        row->is_parent = at + 1 < count && drafted[at + 1].depth > row->depth;
        if (!row->name) {
            row->name = name;
            name += row->name_size_ + 1;
        }
        /* A program may give its copy of a row another name, so only a NUL needs the size. */
        if (row->name_size_ && strlen(row->name) == row->name_size_)
            row->name_size_ = 0;
    }
}

/* Frees the draft, and returns a tree with its rows. The problem is for if there are none. */
static pz_frame_tree *finish(struct draft *draft, size_t frames, double ms, const char *problem)
{
    pz_frame_tree *tree = NULL;
    size_t row_bytes = pz_max(draft->rows.count, 1) * sizeof(pz_row);
    if (!draft->failed && !draft->names.failed)
        tree = malloc(sizeof *tree + row_bytes + draft->names.held.count);
    if (tree) {
        pz_row *rows = (pz_row *)(tree + 1);
        *tree = (pz_frame_tree){frames, ms, draft->rows.count, rows};
        *rows = (pz_row){.name = problem, .is_problem_ = true};
        copy_rows(draft, rows);
    }
    pz_vector_free(&draft->rows);
    pz_vector_free(&draft->names.held);
    return tree;
}

const char *pz_tree_problem(const pz_frame_tree *tree)
{
    if (tree->row_count)
        return NULL;
    return tree->rows && tree->rows->is_problem_ ? tree->rows->name : "the tree was given no rows";
}

void pz_tree_set_problem(pz_frame_tree *tree, const char *problem)
{
    if (tree && problem && !tree->row_count)
        ((pz_row *)tree->rows)->name = problem;
}

/* The time that a row's percentage is of: that of the frames, or that of all the GPU's queues. */
static double whole_ns_of(const struct pz_frame_report *report, bool gpu)
{
    double whole_ns = 0;
    if (gpu) {
        const struct pz_frame_row *rows = report->rows.items;
        for (size_t at = 0; at < report->rows.count; at++)
            if (rows[at].gpu && rows[at].level == 0)
                whole_ns += (double)rows[at].total_ns;
    } else {
        for (size_t at = 0; at < report->spans.count; at++)
            whole_ns += (double)pz_vector_at(&report->spans, struct pz_frame_span, at).duration_ns;
    }
    return whole_ns;
}

pz_frame_tree *pz_tree_of_report(const struct pz_frame_report *report, pz_side side,
                                 pz_row_namer *name_row, void *context)
{
    bool gpu = side == PZ_GPU_ZONES;
    size_t frames = gpu ? report->gpu_frames : report->spans.count;
    double whole_ns = whole_ns_of(report, gpu);
    double divisor = (double)frames * 1e6; /* from nanoseconds in all frames to ms in each */
    struct draft draft = {0};
    size_t roots = 0;
    for (size_t at = 0; at < report->rows.count && !draft.failed; at++) {
        const struct pz_frame_row *totals = &pz_vector_at(&report->rows, struct pz_frame_row, at);
        if (totals->gpu != gpu)
            continue;
        double total_ns = (double)totals->total_ns;
        pz_row row = {.depth = totals->level,
                      .ms = total_ns / divisor,
                      .calls = totals->level ? (double)totals->calls / (double)frames : 1,
                      .percent = whole_ns != 0 ? 100 * total_ns / whole_ns : (double)NAN,
                      .index = (uint32_t)draft.rows.count};
        if (!totals->level)
            roots++;
        bool is_thread = !gpu && !totals->level;
        if (name_row(context, &row, totals->name, is_thread))
            add_row(&draft, row, is_thread);
        else
            draft.failed = true;
    }
    if (gpu && roots == 1 && !draft.failed)
        pz_vector_at(&draft.rows, pz_row, 0).is_lone_queue_ = true;
    return finish(&draft, frames, frames ? whole_ns / divisor : (double)NAN,
                  gpu ? "no GPU zone has been added to these frames"
                      : "no call ended in these frames");
}

/* A row with all that is inside it. */
struct subtree {
    const pz_row *row, *end;
};

/* Each of these orders falls back on the first, so that siblings which tie stay as they were. */
static int as_first_seen(const void *left, const void *right)
{
    const struct subtree *a = left, *b = right;
    return pz_compare_numbers(a->row, b->row);
}

static int by_time(const void *left, const void *right)
{
    const struct subtree *a = left, *b = right;
    int order = pz_compare_numbers(b->row->ms, a->row->ms);
    return order ? order : as_first_seen(a, b);
}

static int by_calls(const void *left, const void *right)
{
    const struct subtree *a = left, *b = right;
    int order = pz_compare_numbers(b->row->calls, a->row->calls);
    return order ? order : as_first_seen(a, b);
}

static int by_name(const void *left, const void *right)
{
    const struct subtree *a = left, *b = right;
    size_t a_size = pz_row_name_size(a->row), b_size = pz_row_name_size(b->row);
    int order = a_size && b_size ? memcmp(a->row->name, b->row->name, pz_min(a_size, b_size)) : 0;
    if (!order)
        order = pz_compare_numbers(a_size, b_size);
    return order ? order : as_first_seen(a, b);
}

struct filter {
    int max_depth;
    double min_ms;
    int (*compare)(const void *, const void *); /* NULL to leave the order alone */
    struct draft kept;
};

/* Adds the siblings among these rows, each followed by its children. `scratch` has room for as many
 * subtrees as there are rows. */
static void keep_siblings(struct filter *filter, const pz_row *row, const pz_row *end, int depth,
                          struct subtree *scratch)
{
    if (depth > filter->max_depth)
        return;
    size_t count = 0;
    while (row < end) {
        const pz_row *next = row + 1;
        while (next < end && next->depth > row->depth)
            next++;
        bool is_too_short = row->ms < filter->min_ms;
        if (!is_too_short)
            scratch[count++] = (struct subtree){row, next};
        row = next;
    }
    if (filter->compare)
        qsort(scratch, count, sizeof *scratch, filter->compare);
    for (size_t at = 0; at < count; at++) {
        pz_row kept = *scratch[at].row;
        kept.depth = depth;
        add_row(&filter->kept, kept, true);
        keep_siblings(filter, scratch[at].row + 1, scratch[at].end, depth + 1, scratch + count);
    }
}

pz_frame_tree *pz_tree_filtered(const pz_frame_tree *tree, int depth, double min_ms,
                                pz_row_order order)
{
    struct filter filter = {.max_depth = depth, .min_ms = min_ms};
    if (order == PZ_BY_TIME)
        filter.compare = by_time;
    else if (order == PZ_BY_CALLS)
        filter.compare = by_calls;
    else if (order == PZ_BY_NAME)
        filter.compare = by_name;

    if (!tree->row_count)
        return finish(&filter.kept, tree->frames, tree->ms, pz_tree_problem(tree));
    struct subtree *scratch = malloc(tree->row_count * sizeof *scratch);
    if (!scratch)
        return NULL;
    const pz_row *first = tree->rows->is_lone_queue_ ? tree->rows + 1 : tree->rows;
    keep_siblings(&filter, first, tree->rows + tree->row_count, 0, scratch);
    free(scratch);
    return finish(&filter.kept, tree->frames, tree->ms, "the filter hides every row");
}
