/* Chooses where in the file each new block goes. Every function needs the lock.
 *
 * The file grows until it nears its limit. From then on each new block is paid for by folding the
 * oldest copy into a replay kept in memory. When the free blocks run low, that replay is written
 * out as a snapshot, which frees the folded copies and the snapshot before it. So whenever the
 * process dies, every call is either in a block or in the newest whole snapshot.
 */
#ifndef PZ_RECORD_SPACE_H
#define PZ_RECORD_SPACE_H

#include <stdbool.h>
#include <stddef.h>

#include "record/base/block_buffer.h"

void pz_space_open(uint64_t max_bytes);
void pz_space_close(void);

/* Tells the replay of a definition. */
void pz_space_define(const uint64_t *record);

/* The zones and events so far. */
const struct pz_catalog *pz_space_catalog(void);

/* Adds a block of zeros, reserved on disk and faulted in. */
bool pz_space_add_block(struct pz_block_buffer *buffer);

/* Seals a full event block and adds a copy of it. */
bool pz_space_add_copy(uint64_t *words, size_t used_words);

bool pz_space_has_aggregated(void);

/* Whether the file has had to outgrow its limit. */
bool pz_space_overrun(void);

#endif
