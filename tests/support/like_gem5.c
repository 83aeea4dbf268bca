/* Runs a program under a seccomp filter that allows only system calls which gem5's syscall
 * emulation has. Any other kills the program, as it ends a simulation.
 *
 * The list is from the tables of gem5 24.0, in src/arch/x86/linux/syscall_tbl64.cc and
 * src/arch/arm/linux/se_workload.cc. It leaves out those that only one of the two has, but for what
 * the C library needs to start. */

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define ALLOW(name)                                                                                \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1),                                         \
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

/* clang-format off */
static struct sock_filter rules[] = {
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
#ifdef __x86_64__
    ALLOW(arch_prctl), ALLOW(readlink),
#endif
    ALLOW(brk), ALLOW(mmap), ALLOW(munmap), ALLOW(mremap), ALLOW(mprotect), ALLOW(madvise),
    ALLOW(openat), ALLOW(close), ALLOW(read), ALLOW(write), ALLOW(writev), ALLOW(lseek),
    ALLOW(fstat), ALLOW(newfstatat), ALLOW(readlinkat), ALLOW(faccessat), ALLOW(getcwd),
    ALLOW(getpid), ALLOW(getppid), ALLOW(gettid), ALLOW(getuid), ALLOW(geteuid), ALLOW(uname),
    ALLOW(rt_sigaction), ALLOW(rt_sigprocmask), ALLOW(tgkill), ALLOW(futex), ALLOW(clock_gettime),
    ALLOW(set_tid_address), ALLOW(set_robust_list), ALLOW(rseq), ALLOW(prlimit64), ALLOW(getrandom),
    ALLOW(execve), ALLOW(exit), ALLOW(exit_group),
    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
};
/* clang-format on */

int main(int count, char **arguments)
{
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    if (count < 2 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter))
        return 125;
    execv(arguments[1], arguments + 1);
    return 127;
}
