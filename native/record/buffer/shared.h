/* The chunks that belong to no thread. They hold frames and GPU zones, which any thread may add, in
 * one order. Every function needs the lock. */
#ifndef PZ_RECORD_SHARED_H
#define PZ_RECORD_SHARED_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
/* Makes room for a record of so many words, to be written at `now_ns`. False if there is none. */
bool pz_shared_reserve(size_t words, int64_t now_ns);

/* In a forked child, it only lets go of the parent's block. */
void pz_shared_close(bool forked);

#endif
