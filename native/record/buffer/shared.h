/* The shared chunks, which belong to no thread. They hold frames and GPU zones, which any thread
 * may add, in one order. They are written through pz_shared_thread(). Both functions need the
 * lock. */
#ifndef PZ_RECORD_SHARED_H
#define PZ_RECORD_SHARED_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Makes room for a record of so many words, to be written at `now_ns`. Returns false if it
 * cannot. */
bool pz_shared_reserve(size_t words, int64_t now_ns);

/* Finishes the shared block. A forked child only lets go of it, as it is the parent's. */
void pz_shared_close(bool forked);

#endif
