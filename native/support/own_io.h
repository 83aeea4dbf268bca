/* A ledger of perfzone's own reading and writing, which the gauge of I/O subtracts from the
 * kernel's counts. Every read or write that can happen beside the program's must be noted here. */
#ifndef PZ_OWN_IO_H
#define PZ_OWN_IO_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* The counts of /proc/PID/io, in the order of its lines. */
enum pz_io_count {
    PZ_IO_READ_BYTES,
    PZ_IO_WRITTEN_BYTES,
    PZ_IO_READS,
    PZ_IO_WRITES,
    PZ_IO_DISK_READ_BYTES,
    PZ_IO_DISK_WRITTEN_BYTES,
    PZ_IO_COUNTS,
};

enum pz_io_scope { PZ_IO_OF_THREAD, PZ_IO_OF_PROCESS };

/* Nothing is noted until this has been called. Noting for the process costs more, as all threads
 * then share one ledger. */
void pz_own_io_watch(enum pz_io_scope scope);

/* Copies the calling thread's ledger, or the process's. A system call is entered in the process's
 * at its largest size before it is made. So that ledger never lags behind the kernel's counts. */
void pz_own_io_totals(enum pz_io_scope scope, uint64_t totals[PZ_IO_COUNTS]);

/* Put these around one system call that reads or writes at most `size` bytes. `result` is the
 * number of bytes, or minus an errno. All four leave errno alone. */
void pz_own_read_begin(size_t size);
void pz_own_read_end(size_t size, long result);
uint64_t pz_own_write_begin(size_t size);
void pz_own_write_end(size_t size, long result, uint64_t from_begin);

/* These are read() and pread(), noted in the ledger. They return the bytes read or minus an errno,
 * leave errno alone, and are not points at which the thread can be cancelled. */
long pz_own_read(int fd, void *buffer, size_t size);
long pz_own_pread(int fd, void *buffer, size_t size, off_t offset);

#endif
