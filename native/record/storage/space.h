/* Chooses where in the file each new block goes, and so keeps the file within its size limit. Every
 * function needs the lock.
 *
 * The file grows until it nears its limit. From then on, for each new block, the oldest copy of a
 * thread's block is aggregated into a replay that is kept in memory. When the free blocks run low,
 * that replay is written out as a snapshot, which frees the aggregated copies and the snapshot
 * before it. So whenever the process dies, every call is in a block or in the newest whole
 * snapshot.
 */
#ifndef PZ_RECORD_SPACE_H
#define PZ_RECORD_SPACE_H

#include <stdbool.h>
#include <stddef.h>

#include "record/base/block_buffer.h"

void pz_space_open(uint64_t max_bytes);
void pz_space_close(void);

/* Gives the stack samples their share of the limit, as far as the file has not already taken it. */
void pz_space_leave_room_for_samples(void);

/* Passes a definition that has just been written on to the replay. */
void pz_space_define(const uint64_t *record);

/* The zones and events that have been defined so far. */
const struct pz_catalog *pz_space_catalog(void);

/* Adds a block of zeros, reserved on disk and faulted in. */
bool pz_space_add_block(struct pz_block_buffer *buffer);

/* Seals a thread's full block, and adds a copy of it. */
bool pz_space_add_copy(uint64_t *words, size_t used_words);

/* Reads the copy with that ordinal. Returns false if it has been aggregated, or is not intact. */
bool pz_space_read_copy(uint64_t *words, uint64_t ordinal);

/* Whether any calls have been aggregated into totals yet. */
bool pz_space_has_aggregated(void);

/* The size limit that the user has set. */
uint64_t pz_space_max_bytes(void);

/* Whether the file has had to outgrow its limit. */
bool pz_space_overrun(void);

#endif
