/* read(), made cheaper on some x86 machines.
 *
 * A kernel that guards against speculative returns (AMD's "Safe RET") leaves one of its own
 * addresses on top of the CPU's return predictor. The first `ret` after a system call then chases
 * that address, which was measured at a quarter of the whole call's cost. So this makes the call
 * inline, and buries that entry under harmless ones before anything returns. Elsewhere that only
 * costs mispredictions, so a trial (trial.h) decides whether to use it.
 */
#ifndef PZ_QUICK_READ_H
#define PZ_QUICK_READ_H

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/syscall.h>

#include "support/compiler.h"

#if defined(__x86_64__)

/* False under a shadow stack, where a `call` with no `ret` leads to a fault. Without a shadow
 * stack, the rdssp instruction does nothing. */
static inline bool pz_may_read_quickly(void)
{
    unsigned long shadow_stack = 0;
    __asm__ volatile(".byte 0xf3, 0x48, 0x0f, 0x1e, 0xc8" : "+a"(shadow_stack)); /* rdsspq %rax */
    return !shadow_stack;
}

/* Returns the bytes read, or minus an errno. Each `call` adds a harmless entry to the predictor,
 * and twelve of them outlast the returns from here back to the interpreter. */
PZ_INLINE long pz_quick_read(int fd, void *buffer, size_t bytes)
{
    long result;
    __asm__ volatile("syscall\n"
                     "lea -128(%%rsp), %%rsp\n" /* Step over the red zone. */
                     ".rept 12\n"
                     "call 1f\n"
                     "int3\n"
                     "1:\n"
                     ".endr\n"
                     "lea 128 + 12 * 8(%%rsp), %%rsp"
                     : "=a"(result)
                     : "a"((long)SYS_read), "D"((long)fd), "S"(buffer), "d"(bytes)
                     : "rcx", "r11", "memory");
    return result;
}

#else

static inline bool pz_may_read_quickly(void) { return false; }

PZ_INLINE long pz_quick_read(int fd, void *buffer, size_t bytes)
{
    (void)fd, (void)buffer, (void)bytes;
    return -ENOSYS;
}

#endif

#endif
