/* Finds the calling thread's rseq area, and sets a critical section in it. See rseq.h. */

#include "support/rseq.h"

#include <stddef.h>
#include <stdlib.h>

#include "support/compiler.h"
#include "support/portability.h"

/* These are looked up as the library is loaded, so one that was built on an older glibc finds them
 * too. */
extern PZ_EXPORT const ptrdiff_t __rseq_offset __attribute__((weak));
extern PZ_EXPORT const unsigned __rseq_size __attribute__((weak));

/* The signature with which glibc registers the area. */
#if defined(__x86_64__)
#define SIGNATURE 0x53053053u
#else
#define SIGNATURE 0xd428bc00u
#endif

/* The start of the kernel's struct rseq. */
struct area {
    uint32_t cpu_id_start;
    uint32_t cpu_id; /* negative if this thread could not register */
    uint64_t critical_section;
};

/* The kernel's struct rseq_cs, and then the signature that must stand before its abort address. The
 * section has no instructions, so it is never aborted. The kernel just clears the area's pointer to
 * it, on finding that the thread was interrupted outside it. */
struct empty_section {
    _Alignas(32) uint32_t version;
    uint32_t flags;
    uint64_t start_ip, post_commit_offset, abort_ip;
    uint32_t signature;
};

/* This is never freed, and is not part of the library's image. The kernel would kill a thread whose
 * pointer outlived it, as after dlclose() of a plug-in with libperfzone.a inside. */
static struct empty_section *section;

static struct area *find_area(void)
{
    if (!&__rseq_size || !__rseq_size)
        return NULL;
    struct area *area = (struct area *)(pz_thread_pointer() + __rseq_offset);
    return (int32_t)pz_load(&area->cpu_id) >= 0 ? area : NULL;
}

const uint32_t *pz_rseq_cpu_word(void)
{
    const struct area *area = find_area();
    return area ? &area->cpu_id : NULL;
}

static bool make_section(void)
{
    if (pz_acquire(&section))
        return true;
    struct empty_section *made = aligned_alloc(_Alignof(struct empty_section), sizeof *made);
    /* Only the low half of the pointer is watched, so that must differ from a cleared one's. */
    if (!(uint32_t)(uintptr_t)made)
        return false;
    uint64_t after_signature = (uintptr_t)(&made->signature + 1);
    *made = (struct empty_section){
        .start_ip = after_signature, .abort_ip = after_signature, .signature = SIGNATURE};
    struct empty_section *none = NULL;
    if (!__atomic_compare_exchange_n(&section, &none, made, false, __ATOMIC_RELEASE,
                                     __ATOMIC_RELAXED))
        free(made);
    return true;
}

uint32_t *pz_rseq_preemption_word(void)
{
    struct area *area = find_area();
    return area && make_section() ? (uint32_t *)&area->critical_section : NULL;
}

uint32_t pz_rseq_arm(uint32_t *preemption_word)
{
    uint64_t address = (uintptr_t)pz_acquire(&section);
    pz_store((uint64_t *)preemption_word, address);
    return (uint32_t)address;
}
