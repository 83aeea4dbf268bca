/* What GCC 10, glibc 2.28, musl or the headers of Linux 4.18 lack.
 *
 * Nothing here depends on the headers or the C library of the build, so a library that is built on
 * an old system can do on a new one all that a library built there can. */
#ifndef PZ_PORTABILITY_H
#define PZ_PORTABILITY_H

#include <sys/types.h>

struct perf_event_attr;

/* As gettid(), which came with glibc 2.30. */
pid_t pz_gettid(void);

/* As getcpu(), which came with glibc 2.29. This is a system call, which sched_getcpu() mostly is
 * not, so it is for when the NUMA node is needed. */
int pz_getcpu(unsigned *cpu, unsigned *node);

/* As ioctl(), whose request is signed in musl, and so too small for some. */
int pz_ioctl(int fd, unsigned long request, void *argument);

/* As mknod(). Before 2.33, glibc turns that into a function which later versions leave out of
 * libc.a, so a static program could not link libperfzone.a there. */
int pz_mknod(const char *path, mode_t mode);

/* Sets the bit `inherit_thread`, which came with Linux 5.13. An older kernel refuses the event. */
void pz_set_inherit_thread(struct perf_event_attr *attr);

/* As __builtin_thread_pointer(), which came to x86-64 with GCC 11. */
static inline char *pz_thread_pointer(void)
{
#if defined(__x86_64__)
    char *pointer;
    __asm__("mov %%fs:0, %0" : "=r"(pointer));
    return pointer;
#else
    return __builtin_thread_pointer();
#endif
}

#endif
