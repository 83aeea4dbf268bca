/* Holds the ledgers of perfzone's own I/O. */

#include "support/own_io_ledgers.h"

struct pz_own_io pz_private_own_io;
_Thread_local uint64_t pz_private_own_io_of_thread[PZ_IO_COUNTS];
