/* Reads another process's memory with process_vm_readv(), which does not stop it. */
#include "sampler/memory.h"

#include <errno.h>
#include <sys/uio.h>

bool pz_read_memory(pid_t pid, uint64_t address, void *into, size_t bytes)
{
    struct iovec local = {into, bytes};
    struct iovec remote = {(void *)(uintptr_t)address, bytes};
    ssize_t read_bytes = process_vm_readv(pid, &local, 1, &remote, 1, 0);
    if (read_bytes >= 0 && (size_t)read_bytes < bytes)
        errno = EFAULT;
    return read_bytes >= 0 && (size_t)read_bytes == bytes;
}

size_t pz_read_mapped_memory(pid_t pid, uint64_t address, void *into, size_t bytes)
{
    struct iovec local = {into, bytes};
    struct iovec remote = {(void *)(uintptr_t)address, bytes};
    ssize_t read_bytes = process_vm_readv(pid, &local, 1, &remote, 1, 0);
    return read_bytes > 0 ? (size_t)read_bytes : 0;
}
