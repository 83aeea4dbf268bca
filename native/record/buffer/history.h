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

void pz_history_close(void);

#endif
