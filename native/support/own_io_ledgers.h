/* The storage behind own_io.h, which nothing else uses.
 *
 * The recorder and pz.Counters must each leave out the other's I/O, so a process has one copy. That
 * is why these are exported, and are alone in their object file: an extension that is linked with
 * libperfzone.so then takes them from there. */
#ifndef PZ_OWN_IO_LEDGERS_H
#define PZ_OWN_IO_LEDGERS_H

#include "support/compiler.h"
#include "support/own_io.h"

/* Its fields are read and written atomically. */
struct pz_own_io {
    bool is_watched[2]; /* by enum pz_io_scope */
    uint64_t of_process[PZ_IO_COUNTS];
};

extern PZ_EXPORT struct pz_own_io pz_private_own_io;
extern PZ_EXPORT _Thread_local uint64_t pz_private_own_io_of_thread[PZ_IO_COUNTS];

#endif
