/* A thread's block, and the chunks in it.
 *
 * A thread keeps one mapped block for as long as it lives. When that is full, a copy goes to the
 * end of the file and the block starts again: one write, and no new page to map or fault in. A
 * thread that exits leaves the rest of its block to the next.
 */
#ifndef PZ_RECORD_CHUNK_H
#define PZ_RECORD_CHUNK_H

#include "record/base/thread.h"

enum { PZ_FLUSH_INTERVAL_NS = 100000000 };

/* Starts the block again, as a stall. False if the file is full or closed. */
bool pz_chunk_renew(struct pz_thread *thread);

/* Writes a buffered thread's records out, as a stall. */
void pz_chunk_flush(struct pz_thread *thread);

/* The rest need the lock. */

void pz_chunk_start(struct pz_thread *thread);
bool pz_chunk_reserve(struct pz_thread *thread, size_t words);
void pz_chunk_put_name(struct pz_thread *thread);
void pz_chunk_put_sources(struct pz_thread *thread);
void pz_chunk_give_up_block(struct pz_thread *thread);

/* Finishes a block for good, even while its thread is storing to it. */
void pz_chunk_retire(const struct pz_thread *thread);

/* Finishes the blocks that no thread holds; a forked child just lets them go. */
void pz_chunk_release_spares(bool forked);

#endif
