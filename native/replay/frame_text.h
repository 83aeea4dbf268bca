/* Trees of the average frame, in the text and the JSON of ernie's profiler. */
#ifndef PZ_REPLAY_FRAME_TEXT_H
#define PZ_REPLAY_FRAME_TEXT_H

#include "replay/frame_rows.h"
#include "support/bytes.h"

/* These two are the parts of the text, for a caller that has its own way to show a name. The label
 * has its indent, and takes so many cells of a terminal. One that is too long gets its own line. */
void pz_add_tree_heading(struct pz_bytes *out, const char *device, double ms, size_t frames);
void pz_add_row_line(struct pz_bytes *out, const char *label, size_t cells, double ms,
                     double percent);

/* The trees have come from pz_tree_filtered. */
void pz_add_trees_text(struct pz_bytes *out, const pz_frame_tree *cpu, const pz_frame_tree *gpu);
void pz_add_trees_json(struct pz_bytes *out, const pz_frame_tree *cpu, const pz_frame_tree *gpu);

#endif
