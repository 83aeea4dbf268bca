/* Reading a hardware counter without a system call, by the protocol of <linux/perf_event.h>. Only
 * the thread that is being counted may do it. */
#ifndef PZ_REGISTERS_H
#define PZ_REGISTERS_H

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>

#include "support/compiler.h"

/* Each architecture defines three things:
 *
 * - PZ_WANT_REGISTER is the bit of an event's config1 that asks for access from user space.
 * - pz_instruction_barrier waits for the instructions before it, as neither instruction set orders
 * the read of a counter against those.
 * - pz_read_register reads the counter of that number, or returns false if there is none.
 */
#if defined(__x86_64__)

enum { PZ_WANT_REGISTER = 0 };

PZ_INLINE void pz_instruction_barrier(void) { __asm__ volatile("lfence" ::: "memory"); }

PZ_INLINE bool pz_read_register(uint32_t number, uint64_t *value)
{
    uint64_t low, high;
    if (number == UINT32_MAX)
        return false;
    __asm__ volatile("rdpmc" : "=a"(low), "=d"(high) : "c"(number) : "memory");
    *value = high << 32 | low;
    return true;
}

#else

enum { PZ_WANT_REGISTER = 2 };

PZ_INLINE void pz_instruction_barrier(void) { __asm__ volatile("isb" ::: "memory"); }

/* The register is part of the instruction, so this jumps into a table of them. The jump takes the
 * same number of instructions for each. */
PZ_INLINE bool pz_read_register(uint32_t number, uint64_t *value)
{
    if (number > 31)
        return false;
    __asm__ volatile("adr %0, 1f\n"
                     "add %0, %0, %w1, uxtw #3\n"
#ifdef __ARM_FEATURE_BTI_DEFAULT
                     "add %0, %0, %w1, uxtw #2\n"
#define PZ_LANDING "hint #36\n"
#else
#define PZ_LANDING ""
#endif
                     "br %0\n"
                     "1:\n"
                     ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,"
                     "26,27,28,29,30\n" PZ_LANDING "mrs %0, pmevcntr\\n\\()_el0\n"
                     "b 2f\n"
                     ".endr\n" PZ_LANDING "mrs %0, pmccntr_el0\n"
                     "b 2f\n"
                     "2:"
                     : "=&r"(*value)
                     : "r"(number)
                     : "memory");
    return true;
}

#endif

/* Reads an event's count, of which only the low `pmc_width` bits are right, and the value of the
 * page's sequence lock that goes with it. The page must have `cap_user_rdpmc`, which never changes.
 *
 * Returns false if the page's index is 0. Then the event is not in a register, or on arm64 reading
 * one would be an illegal instruction. */
PZ_INLINE bool pz_page_count(const volatile struct perf_event_mmap_page *page, uint64_t *count,
                             uint32_t *lock)
{
    do {
        *lock = page->lock;
        uint32_t index = page->index;
        if (pz_unlikely(!pz_read_register(index - 1, count)))
            return false;
        *count += (uint64_t)page->offset;
    } while (pz_unlikely(page->lock != *lock));
    return true;
}

/* A busy loop of exactly two instructions a round. `rounds` must not be 0. */
PZ_INLINE void pz_spin(uint64_t rounds)
{
#if defined(__x86_64__)
    __asm__ volatile("1: dec %0\n jnz 1b" : "+r"(rounds)::"cc");
#else
    __asm__ volatile("1: subs %0, %0, #1\n b.ne 1b" : "+r"(rounds)::"cc");
#endif
}

#endif
