/* A thread's block, and the chunks in it. A chunk is a run of one thread's records. It opens with a
 * preamble, so that it can be read without those before it.
 *
 * A thread keeps one block for as long as it lives. When that is full, a copy goes to the end of
 * the file and the block starts again. That takes one write, and there is no new page to map or
 * fault in. A thread that exits leaves the rest of its block to the next thread that starts.
 */
#ifndef PZ_RECORD_CHUNK_H
#define PZ_RECORD_CHUNK_H

#include "record/base/thread.h"

/* How long records may stay in a buffered block while more are coming. */
enum { PZ_FLUSH_INTERVAL_NS = 100000000 };

/* Points the thread's cursor at `cursor`, and sets its limits for the block that it now has. */
void pz_chunk_set_cursor(struct pz_thread *thread, uint64_t *cursor);

/* These two take the lock, and count as recorder overhead. The first copies the block and starts it
 * again, and returns false if the file is full or closed. The second writes out a buffered
 * block. */
bool pz_chunk_renew(struct pz_thread *thread);
void pz_chunk_flush(struct pz_thread *thread);

/* Makes room for so many words, by renewing the block if need be. */
static inline bool pz_chunk_make_room(struct pz_thread *thread, size_t words)
{
    if (thread->status.dropping)
        return false;
    return thread->fast.cursor + words <= thread->fast.exit.cursor || pz_chunk_renew(thread);
}

/* Writes the thread's task, if that has changed during a pause. A record that refers to it must not
 * come before this. */
void pz_chunk_put_unwritten_task(struct pz_thread *thread);

/* ---- The rest need the lock. ---- */

/* Gives the thread a block, and begins its first chunk. If that fails, it has no cursor. */
void pz_chunk_start(struct pz_thread *thread);

/* Makes room for so many words, by starting the block again if need be. */
bool pz_chunk_reserve(struct pz_thread *thread, size_t words);

/* These write the thread's name, and the sources of its counts. The caller reserves the room. */
void pz_chunk_put_name(struct pz_thread *thread);
void pz_chunk_put_sources(struct pz_thread *thread);

/* Takes the block from the thread, and keeps it as a spare for another. */
void pz_chunk_give_up_block(struct pz_thread *thread);

/* Finishes the thread's block for good. This is safe even while that thread is storing to it. */
void pz_chunk_retire(const struct pz_thread *thread);

/* Shows each block that is being written, or is spare, up to the end of its whole records. Those
 * words do not change while the lock is held. It stops, and returns false, if `visit` does. */
bool pz_chunk_visit_blocks(bool (*visit)(void *context, const uint64_t *words, size_t used_words),
                           void *context);

/* Finishes and frees the spare blocks. A forked child only frees them. */
void pz_chunk_release_spares(bool forked);

#endif
