/* Stands in for the simulators: single-steps a program between its two SIGUSR1s, and prints each
 * marker that it is about to run, with the registers that the simulator would read. Like gem5, it
 * carries out gem5's instructions, which here means stepping over them. */

#define _GNU_SOURCE
#include <elf.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

static pid_t child;
static struct user_regs_struct registers;

static unsigned long peek(unsigned long address)
{
    return (unsigned long)ptrace(PTRACE_PEEKDATA, child, address, 0);
}

static void transfer(int request)
{
    ptrace(request, child, NT_PRSTATUS, &(struct iovec){&registers, sizeof registers});
}

#if defined(__x86_64__)
#define PC registers.rip

static void look(void)
{
    unsigned long code[3] = {peek(PC), peek(PC + 8), peek(PC + 16)};
    const unsigned char *bytes = (unsigned char *)code;
    if (!memcmp(code, "\x0f\x04", 2) && !bytes[3])
        printf("gem5 %#x %llu %llu\n", bytes[2], registers.rdi, registers.rsi);
    if (!memcmp(code, "\x66\x87\xdb", 3))
        printf("sniper %llu %llu %llu\n", registers.rax, registers.rbx, registers.rcx);
    if (bytes[0] == 0xbb && !memcmp(bytes + 5, "\x64\x67\x90", 3))
        printf("sde %#x\n", (uint32_t)(code[0] >> 8));
    if (!memcmp(code,
                "\x48\xc1\xc7\x03\x48\xc1\xc7\x0d\x48\xc1\xc7\x3d\x48\xc1\xc7\x33\x48\x87\xdb", 19))
        printf("callgrind %#lx\n", peek(registers.rax));
}
#else
#define PC registers.pc

static void look(void)
{
    static const uint32_t request[] = {0x93cc0d8c, 0x93cc358c, 0x93cccd8c, 0x93ccf58c, 0xaa0a014a};
    unsigned long code[3] = {peek(PC), peek(PC + 8), peek(PC + 16)};
    const unsigned long long *x = registers.regs;
    if (((uint32_t)code[0] & 0xff00ffff) == 0xff000110)
        printf("gem5 %#lx %llu %llu\n", code[0] >> 16 & 0xff, x[0], x[1]);
    if ((uint32_t)code[0] == 0xb3400000)
        printf("sniper %llu %llu %llu\n", x[1], x[2], x[3]);
    if (!memcmp(code, request, sizeof request))
        printf("callgrind %#lx\n", peek(x[4]));
}
#endif

/* Every step switches to the program and back, which is quicker if no other CPU has to wake. */
static void stay_on_this_cpu(void)
{
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(sched_getcpu(), &cpus);
    sched_setaffinity(0, sizeof cpus, &cpus);
}

int main(int count, char **arguments)
{
    stay_on_this_cpu();
    if (count < 2 || !(child = fork())) {
        ptrace(PTRACE_TRACEME, 0, 0, 0);
        execv(arguments[1], arguments + 1);
        return 127;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    int status, stepping = 0;
    while (waitpid(child, &status, 0) > 0 && WIFSTOPPED(status)) {
        transfer(PTRACE_GETREGSET);
        stepping ^= WSTOPSIG(status) == SIGUSR1;
        if (WSTOPSIG(status) == SIGILL) {
            PC += 4;
            transfer(PTRACE_SETREGSET);
        }
        if (stepping)
            look();
        ptrace(stepping ? PTRACE_SINGLESTEP : PTRACE_CONT, child, 0, 0);
    }
    return WIFEXITED(status) ? WEXITSTATUS(status) : 126;
}
