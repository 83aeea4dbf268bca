/* Keeps the ledgers of perfzone's own reading and writing. */

#include "support/own_io.h"

#include <errno.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "support/own_io_ledgers.h"

enum { SECTOR_BYTES = 512 };

void pz_own_io_watch(enum pz_io_scope scope)
{
    pz_store(&pz_private_own_io.is_watched[PZ_IO_OF_THREAD], true);
    pz_store(&pz_private_own_io.is_watched[scope], true);
}

void pz_own_io_totals(enum pz_io_scope scope, uint64_t totals[PZ_IO_COUNTS])
{
    const uint64_t *ledger =
        scope == PZ_IO_OF_PROCESS ? pz_private_own_io.of_process : pz_private_own_io_of_thread;
    for (enum pz_io_count count = 0; count < PZ_IO_COUNTS; count++)
        totals[count] = pz_acquire(&ledger[count]);
}

static bool is_noting(void) { return pz_load(&pz_private_own_io.is_watched[PZ_IO_OF_THREAD]); }

static void add_for_process(enum pz_io_count count, uint64_t amount)
{
    if (amount && pz_load(&pz_private_own_io.is_watched[PZ_IO_OF_PROCESS]))
        __atomic_fetch_add(&pz_private_own_io.of_process[count], amount, __ATOMIC_SEQ_CST);
}

/* Notes the `actual` amount, in place of the one that was `expected`. */
static void settle(enum pz_io_count count, uint64_t expected, uint64_t actual)
{
    pz_private_own_io_of_thread[count] += actual;
    add_for_process(count, actual - expected);
}

/* The kernel counts a system call that fails too, unless it failed before it reached the file. */
static uint64_t calls_counted(long result) { return result == -EBADF || result == -ESPIPE ? 0 : 1; }

static uint64_t bytes_counted(long result) { return result < 0 ? 0 : (uint64_t)result; }

void pz_own_read_begin(size_t size)
{
    add_for_process(PZ_IO_READ_BYTES, size);
    add_for_process(PZ_IO_READS, 1);
}

void pz_own_read_end(size_t size, long result)
{
    if (!is_noting())
        return;
    settle(PZ_IO_READ_BYTES, size, bytes_counted(result));
    settle(PZ_IO_READS, 1, calls_counted(result));
}

/* getrusage has the same count of bytes for the disk as /proc has, in sectors. */
static uint64_t disk_written_bytes(void)
{
    int saved_errno = errno;
    struct rusage usage = {0};
    getrusage(RUSAGE_THREAD, &usage);
    errno = saved_errno;
    return (uint64_t)usage.ru_oublock * SECTOR_BYTES;
}

uint64_t pz_own_write_begin(size_t size)
{
    if (!is_noting())
        return UINT64_MAX;
    add_for_process(PZ_IO_WRITTEN_BYTES, size);
    add_for_process(PZ_IO_WRITES, 1);
    add_for_process(PZ_IO_DISK_WRITTEN_BYTES, size);
    return disk_written_bytes();
}

void pz_own_write_end(size_t size, long result, uint64_t from_begin)
{
    if (from_begin == UINT64_MAX)
        return;
    settle(PZ_IO_WRITTEN_BYTES, size, bytes_counted(result));
    settle(PZ_IO_WRITES, 1, calls_counted(result));
    settle(PZ_IO_DISK_WRITTEN_BYTES, size, disk_written_bytes() - from_begin);
}

/* `call` is SYS_read, which ignores the offset, or SYS_pread64. */
static long noted_read(long call, int fd, void *buffer, size_t size, off_t offset)
{
    int saved_errno = errno;
    pz_own_read_begin(size);
    long result = syscall(call, fd, buffer, size, offset);
    if (result < 0)
        result = -errno;
    pz_own_read_end(size, result);
    errno = saved_errno;
    return result;
}

long pz_own_read(int fd, void *buffer, size_t size)
{
    return noted_read(SYS_read, fd, buffer, size, 0);
}

long pz_own_pread(int fd, void *buffer, size_t size, off_t offset)
{
    return noted_read(SYS_pread64, fd, buffer, size, offset);
}
