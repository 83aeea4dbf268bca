/* The average frame as rows, and their filters. Python and the C interface both get theirs here.
 * The functions return a tree that is one allocation, or NULL if memory runs out. */
#ifndef PZ_REPLAY_FRAME_ROWS_H
#define PZ_REPLAY_FRAME_ROWS_H

#include "include/perfzone.h"
#include "replay/frames.h"

/* Sets the row's name. `is_thread` tells a thread's number from a string's id. Returns false on
 * failure. */
typedef bool pz_row_namer(void *context, pz_row *row, uint32_t name, bool is_thread);

/* Divides one side of a report by its number of frames. The tree has its own copy of each thread's
 * name, and borrows the others. */
pz_frame_tree *pz_tree_of_report(const struct pz_frame_report *report, pz_side side,
                                 pz_row_namer *name_row, void *context);

/* As pz_filter_rows. The new tree has its own copies of the names. */
pz_frame_tree *pz_tree_filtered(const pz_frame_tree *tree, int depth, double min_ms,
                                pz_row_order order);

/* An empty tree from these functions keeps the reason in a row that it does not count. Setting it
 * does nothing to any other tree, or if either argument is NULL. */
const char *pz_tree_problem(const pz_frame_tree *tree);
void pz_tree_set_problem(pz_frame_tree *tree, const char *problem);

/* A name from Python may hold a NUL, and then comes with its size. */
static inline size_t pz_row_name_size(const pz_row *row)
{
    if (row->name_size_ || !row->name)
        return row->name_size_;
    return strlen(row->name);
}

#endif
