/* Adds up a stratum's calls, and keeps its sample. Picks pile up, and from time to time each limit
 * is lowered to the priority of the first call beyond the quota, which is priority sampling. */

#include "replay/stratum.h"

#include <math.h>

/* The parts of the sample that go by size and by place are so many times smaller. */
enum { SIZED_DIVISOR = 4, PLACED_DIVISOR = 16 };

enum { HIGHEST_CPU = 1 << 16 }; /* This bounds the memory that a damaged CPU number can take. */

enum { MANTISSA_BITS = 52, EXPONENT_OF_FIRST_PAGE = 1023 - PZ_PAGES / 2 };

struct pz_stratum *pz_stratum_new(size_t event_count)
{
    struct pz_stratum *stratum = calloc(1, sizeof *stratum + event_count * sizeof(struct pz_sum));
    if (!stratum)
        return NULL;
    stratum->least = INFINITY;
    for (enum pz_priority kind = 0; kind < PZ_PRIORITIES; kind++)
        stratum->limits[kind] = INFINITY;
    return stratum;
}

void pz_stratum_free(struct pz_stratum *stratum)
{
    if (!stratum)
        return;
    for (size_t page = 0; page < PZ_PAGES; page++)
        free(stratum->pages[page]);
    pz_vector_free(&stratum->cpus);
    pz_vector_free(&stratum->picks);
    pz_map_free(&stratum->places);
    free(stratum);
}

/* ---- The totals ---- */

/* A cell is named by the exponent and the first bits of the mantissa. */
static bool add_to_histogram(struct pz_stratum *stratum, double size)
{
    uint64_t bits;
    memcpy(&bits, &size, sizeof bits);
    uint64_t first = (uint64_t)EXPONENT_OF_FIRST_PAGE << PZ_CELL_BITS;
    uint64_t cell = pz_max(bits >> (MANTISSA_BITS - PZ_CELL_BITS), first) - first;
    cell = pz_min(cell, PZ_PAGES * PZ_CELLS_IN_A_PAGE - 1);
    struct pz_sum **page = &stratum->pages[cell / PZ_CELLS_IN_A_PAGE];
    if (pz_unlikely(!*page)) {
        *page = calloc(PZ_CELLS_IN_A_PAGE, sizeof **page);
        if (!*page)
            return false;
    }
    struct pz_sum *sum = &(*page)[cell % PZ_CELLS_IN_A_PAGE];
    sum->calls++;
    sum->total += size;
    return true;
}

static bool add_to_cpu(struct pz_stratum *stratum, int32_t number)
{
    if (number < 0)
        return true;
    size_t cpu = (size_t)pz_min(number, HIGHEST_CPU);
    while (pz_unlikely(stratum->cpus.count <= cpu)) {
        uint64_t *calls = pz_vector_push(&stratum->cpus, uint64_t);
        if (!calls)
            return false;
        *calls = 0;
    }
    pz_vector_at(&stratum->cpus, uint64_t, cpu)++;
    return true;
}

static bool add_to_totals(struct pz_stratum *stratum, const struct pz_offer *offer)
{
    double size = offer->pick.size;
    stratum->calls++;
    stratum->total_ns += offer->duration_ns;
    stratum->items += offer->items;
    stratum->least = pz_min(stratum->least, size);
    stratum->most = pz_max(stratum->most, size);
    for (size_t event = 0; event < offer->event_count; event++) {
        if (offer->events[event] >= 0) {
            stratum->events[event].calls++;
            stratum->events[event].total += offer->events[event];
        }
    }
    return add_to_histogram(stratum, size) && add_to_cpu(stratum, offer->cpu);
}

bool pz_stratum_cells(const struct pz_stratum *stratum, struct pz_vector *cells)
{
    for (size_t page = 0; page < PZ_PAGES; page++) {
        for (size_t at = 0; stratum->pages[page] && at < PZ_CELLS_IN_A_PAGE; at++) {
            if (!stratum->pages[page][at].calls)
                continue;
            struct pz_sum *cell = pz_vector_push(cells, struct pz_sum);
            if (!cell)
                return false;
            *cell = stratum->pages[page][at];
        }
    }
    return true;
}

/* ---- The sample ---- */

/* The draw only breaks ties, so that equal calls do not all miss the quota together. */
PZ_INLINE double largest_first(double size, double draw) { return -size * (1 + draw * 0x1p-40); }

PZ_INLINE double priority_of(const struct pz_pick *pick, enum pz_priority kind)
{
    switch (kind) {
    case PZ_UNIFORMLY:
        return pick->draw;
    case PZ_BY_SIZE:
        return pick->size > 0 ? pick->draw / pick->size : INFINITY;
    case PZ_BY_PLACE:
        return pick->draw * (double)(int64_t)(pick->place + 1);
    case PZ_SLOWEST:
        return largest_first(pick->size, pick->draw);
    default:
        return largest_first(pick->unpreempted_size, pick->draw);
    }
}

PZ_INLINE bool is_under(const struct pz_stratum *stratum, const struct pz_pick *pick,
                        enum pz_priority kind)
{
    return priority_of(pick, kind) < stratum->limits[kind];
}

PZ_INLINE bool is_certain(const struct pz_stratum *stratum, const struct pz_pick *pick)
{
    return pick->is_first || is_under(stratum, pick, PZ_SLOWEST) ||
           is_under(stratum, pick, PZ_SLOWEST_UNPREEMPTED);
}

PZ_INLINE bool is_picked(const struct pz_stratum *stratum, const struct pz_pick *pick)
{
    return is_certain(stratum, pick) || is_under(stratum, pick, PZ_UNIFORMLY) ||
           is_under(stratum, pick, PZ_BY_SIZE) || is_under(stratum, pick, PZ_BY_PLACE);
}

/* The value that would be at `rank` if they were sorted, by Hoare's quickselect. */
static double select_rank(double *values, ptrdiff_t count, ptrdiff_t rank)
{
    ptrdiff_t low = 0, high = count - 1;
    while (low < high) {
        double pivot = values[rank];
        ptrdiff_t left = low, right = high;
        while (left <= right) {
            while (values[left] < pivot)
                left++;
            while (values[right] > pivot)
                right--;
            if (left <= right) {
                double swapped = values[left];
                values[left++] = values[right];
                values[right--] = swapped;
            }
        }
        if (right < rank)
            low = left;
        if (rank < left)
            high = right;
    }
    return values[rank];
}

static void lower_limits(struct pz_stratum *stratum, const struct pz_quota *quota, double *scratch)
{
    const size_t wanted[PZ_PRIORITIES] = {quota->calls, quota->calls / SIZED_DIVISOR,
                                          quota->calls / PLACED_DIVISOR, quota->slowest,
                                          quota->slowest};
    const struct pz_pick *picks = stratum->picks.items;
    size_t count = stratum->picks.count;
    for (enum pz_priority kind = 0; kind < PZ_PRIORITIES; kind++) {
        if (count <= wanted[kind])
            continue;
        for (size_t at = 0; at < count; at++)
            scratch[at] = priority_of(&picks[at], kind);
        double limit = select_rank(scratch, (ptrdiff_t)count, (ptrdiff_t)wanted[kind]);
        if (quota->whole && kind <= PZ_BY_SIZE)
            limit = pz_max(limit, quota->whole->limits[kind]);
        stratum->limits[kind] = pz_min(stratum->limits[kind], limit);
    }
}

static bool thin(struct pz_stratum *stratum, const struct pz_quota *quota)
{
    struct pz_pick *picks = stratum->picks.items;
    size_t count = stratum->picks.count, kept = 0;
    double *scratch = malloc((count + 1) * sizeof *scratch);
    if (!scratch)
        return false;
    lower_limits(stratum, quota, scratch);
    free(scratch);
    for (size_t at = 0; at < count; at++)
        if (is_picked(stratum, &picks[at]))
            picks[kept++] = picks[at];
    stratum->picks.count = kept;
    stratum->thin_at = 2 * pz_max(kept, quota->calls);
    return true;
}

/* The map holds each place plus one, since it cannot hold 0. */
static bool change_thread(struct pz_stratum *stratum, uint64_t thread)
{
    if (!pz_map_put(&stratum->places, stratum->thread, (void *)(uintptr_t)(stratum->place + 1)))
        return false;
    uintptr_t held = (uintptr_t)pz_map_get(&stratum->places, thread);
    stratum->thread = thread;
    stratum->place = held ? held - 1 : 0;
    return true;
}

bool pz_stratum_add(struct pz_stratum *stratum, const struct pz_offer *offer,
                    const struct pz_quota *quota)
{
    if (pz_unlikely(offer->thread != stratum->thread) && !change_thread(stratum, offer->thread))
        return false;
    struct pz_pick pick = offer->pick;
    pick.place = stratum->place++;
    pick.number = stratum->calls;
    if (!add_to_totals(stratum, offer))
        return false;
    if (pz_likely(!is_picked(stratum, &pick)))
        return true;
    struct pz_pick *added = pz_vector_push(&stratum->picks, struct pz_pick);
    if (!added)
        return false;
    *added = pick;
    return stratum->picks.count < stratum->thin_at || thin(stratum, quota);
}

static double chance_of(const struct pz_stratum *stratum, const struct pz_pick *pick)
{
    if (is_certain(stratum, pick))
        return 1;
    const double *limits = stratum->limits;
    double by_place = limits[PZ_BY_PLACE] / (double)(pick->place + 1);
    struct pz_sampling_rule rule = {pz_max(limits[PZ_UNIFORMLY], by_place), 1 / limits[PZ_BY_SIZE]};
    return pz_chance(rule, pick->size);
}

bool pz_stratum_close(struct pz_stratum *stratum, const struct pz_quota *quota)
{
    if (!thin(stratum, quota))
        return false;
    struct pz_pick *picks = stratum->picks.items;
    for (size_t at = 0; at < stratum->picks.count; at++)
        picks[at].chance = chance_of(stratum, &picks[at]);
    return true;
}
