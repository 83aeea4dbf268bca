/* Goes straight to the kernel, whose interface is the same under every C library. */

#include "support/portability.h"

#include <fcntl.h>
#include <linux/perf_event.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

pid_t pz_gettid(void) { return (pid_t)syscall(SYS_gettid); }

int pz_getcpu(unsigned *cpu, unsigned *node) { return (int)syscall(SYS_getcpu, cpu, node, NULL); }

int pz_ioctl(int fd, unsigned long request, void *argument)
{
    return (int)syscall(SYS_ioctl, fd, request, argument);
}

int pz_mknod(const char *path, mode_t mode)
{
    return (int)syscall(SYS_mknodat, AT_FDCWD, path, mode, 0);
}

void pz_set_inherit_thread(struct perf_event_attr *attr)
{
    /* The bit fields share the word after read_format, and fill it from its lowest bit. */
    enum { INHERIT_THREAD_BIT = 35 };
    uint64_t bits;
    char *word = (char *)attr + offsetof(struct perf_event_attr, read_format) + sizeof bits;
    memcpy(&bits, word, sizeof bits);
    bits |= UINT64_C(1) << INHERIT_THREAD_BIT;
    memcpy(word, &bits, sizeof bits);
}
