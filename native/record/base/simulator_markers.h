/* The special instructions that each simulator takes as a message, for x86-64 and for arm64. On a
 * real CPU, gem5's are illegal and the others do nothing. */
#ifndef PZ_RECORD_SIMULATOR_MARKERS_H
#define PZ_RECORD_SIMULATOR_MARKERS_H

#include <stdint.h>

enum { PZ_M5_TIME = 0x07, PZ_M5_RESET = 0x40, PZ_M5_DUMP_AND_RESET = 0x42 };
enum { PZ_SNIPER_START = 1, PZ_SNIPER_END = 2 };
/* SSC marks are what Intel's emulator, SDE, looks for. */
enum { PZ_SSC_START = 0x111, PZ_SSC_STOP = 0x222 };
enum {
    PZ_VALGRIND_IS_RUNNING = 0x1001,
    PZ_CALLGRIND_ZERO = 0x43540001,
    PZ_CALLGRIND_DUMP_AS = 0x43540003,
    PZ_CALLGRIND_START,
    PZ_CALLGRIND_STOP,
};

#if defined(__x86_64__)

#define PZ_HAS_SSC_MARKS 1

/* The two arguments, both 0, ask gem5 to act with no delay and not to repeat. */
#define pz_m5(operation)                                                                           \
    __asm__ volatile(".byte 0x0f, 0x04, %c0, 0x00" ::"i"(operation), "D"(0L), "S"(0L)              \
                     : "rax", "memory")

#define pz_ssc_mark(id)                                                                            \
    __asm__ volatile("movl %0, %%ebx; .byte 0x64, 0x67, 0x90" ::"i"(id) : "rbx", "memory")

static inline void pz_sniper(uint64_t command)
{
    __asm__ volatile(".byte 0x66, 0x87, 0xdb" : "+a"(command) : "b"(0L), "c"(0L) : "memory");
}

static inline uint64_t pz_valgrind(uint64_t request, const void *argument)
{
    uint64_t words[6] = {request, (uintptr_t)argument};
    uint64_t result = 0; /* Outside Valgrind, it stays so. */
    __asm__ volatile(
        "rolq $3, %%rdi; rolq $13, %%rdi; rolq $61, %%rdi; rolq $51, %%rdi; xchgq %%rbx, %%rbx"
        : "+d"(result)
        : "a"(words)
        : "cc", "memory");
    return result;
}

#else

#define PZ_HAS_SSC_MARKS 0

#define pz_m5(operation)                                                                           \
    __asm__ volatile("mov x0, #0; mov x1, #0; .inst %c0" ::"i"(0xff000110L + ((operation) << 16))  \
                     : "x0", "x1", "memory")

#define pz_ssc_mark(id) ((void)0)

static inline void pz_sniper(uint64_t command)
{
    __asm__ volatile("mov x1, %0; mov x2, #0; mov x3, #0; .inst 0xb3400000" ::"r"(command)
                     : "x0", "x1", "x2", "x3", "memory");
}

static inline uint64_t pz_valgrind(uint64_t request, const void *argument)
{
    uint64_t words[6] = {request, (uintptr_t)argument};
    uint64_t result;
    __asm__ volatile(
        "mov x3, #0; mov x4, %1; ror x12, x12, #3; ror x12, x12, #13; ror x12, x12, #51; "
        "ror x12, x12, #61; orr x10, x10, x10; mov %0, x3"
        : "=r"(result)
        : "r"(words)
        : "x3", "x4", "cc", "memory");
    return result;
}

#endif

#endif
