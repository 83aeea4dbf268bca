/* The history: the totals of the last frames, for the program itself to read. Every function here
 * needs the lock; private.h has those that the program calls.
 *
 * From the first frame on, the threads' records are replayed straight from their blocks. That is
 * done when the history is read, and before a full block starts again.
 */
#ifndef PZ_RECORD_HISTORY_H
#define PZ_RECORD_HISTORY_H

#include "replay/frames.h"

/* Notes the start of a frame. */
void pz_history_add(struct pz_frame_record frame);

/* Replays all that has been written since the last time. */
void pz_history_catch_up(void);

/* When that frame began, or 0 if the history does not have it. */
uint64_t pz_history_start_of(uint64_t index);

/* Whether the history had that frame once, and no longer has. */
bool pz_history_has_dropped(uint64_t index);

/* How many finished frames it keeps. */
size_t pz_history_size(void);

/* Appends the newest `last` finished frames, oldest first and without their cells. Returns false if
 * memory runs out. */
bool pz_history_list(size_t last, struct pz_vector *frames);

/* Reports on the finished frames with an index from `first` to `last`. Returns false likewise. */
bool pz_history_report_span(int64_t first, int64_t last, struct pz_frame_report *report);

/* Why it has no finished frame, or NULL if it has one. */
const char *pz_history_why_empty(void);

/* It has dropped the CPU's calls that ended before this time, and the GPU's with a lower id. */
struct pz_history_clearing {
    uint64_t time_ns, gpu_id;
};
struct pz_history_clearing pz_history_clearing(void);

void pz_history_close(void);

#endif
