/* Works out a thread's part of the growth of the peak resident size. */

#include "counters/peak_share.h"

#include "support/compiler.h"

enum { SMALL_OBJECT_BYTES = 512 }; /* the most that Python's own allocator serves */

static uint64_t less_or_zero(uint64_t from, uint64_t amount) { return from - pz_min(from, amount); }

uint64_t pz_peak_share(const struct pz_peak_interval *interval, uint64_t page_bytes)
{
    uint64_t growth = interval->growth_bytes;
    uint64_t own = interval->own_faults, others = interval->other_faults;
    if (!own)
        return 0;
    if (!others)
        return growth;

    /* If single pages can account for the growth, it is divided as the faults are. */
    uint64_t in_single_pages = (own + others) * page_bytes;
    if (growth <= in_single_pages + PZ_RSS_BATCH_PAGES * page_bytes)
        return (uint64_t)((unsigned __int128)growth * own / (own + others));

    /* The rest came in larger pieces. The thread gets what the others' faults cannot have brought
     * in, or else as much as it asked for in large allocations. A huge page is as large as all the
     * pages of one page table. */
    uint64_t rest = growth - in_single_pages;
    uint64_t huge_bytes = page_bytes / sizeof(uint64_t) * page_bytes;
    uint64_t not_the_others = less_or_zero(rest, others * (huge_bytes - page_bytes));
    uint64_t asked_for =
        less_or_zero(interval->allocated_bytes, interval->allocations * SMALL_OBJECT_BYTES);
    uint64_t at_most = pz_min(rest, own * (huge_bytes - page_bytes));
    return own * page_bytes + pz_min(pz_max(not_the_others, asked_for), at_most);
}
