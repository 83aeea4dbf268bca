/* Notices that a block has been written back, and counts the faults that its stores have taken. */
#include "record/meters/write_back.h"

#include "counters/kernel.h"

enum { FAULTING_STORE_NS = 200 }; /* A store that takes longer may have faulted. */

/* Whether the thread has made its block dirty again since it last read its named events. */
static _Thread_local bool found_write_back;

static size_t page_words(void)
{
    return pz_min(pz_page_bytes(), PZ_BLOCK_BYTES) / sizeof(uint64_t);
}

/* Stores to a page without changing it, even if another thread is sealing the block. */
static void touch(const struct pz_thread *thread, size_t page)
{
    uint64_t *word = thread->buffer.block.words + (page + 1) * page_words() - 1;
    uint64_t value = pz_load(word);
    __atomic_compare_exchange_n(word, &value, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
}

/* A write-back takes in the whole block, so the pages outside those from `first` up to `end` tell
 * whether there has been one. It goes from the first page to the last, and may be under way. */
static bool are_ends_slow_to_touch(const struct pz_thread *thread, size_t first, size_t end)
{
    size_t pages = PZ_BLOCK_WORDS / page_words();
    int64_t before_ns = pz_system_monotonic_ns();
    if (first > 0)
        touch(thread, 0);
    if (end < pages)
        touch(thread, pages - 1);
    return pz_system_monotonic_ns() - before_ns > FAULTING_STORE_NS;
}

static uint64_t faults_in(struct pz_reading reading)
{
    return reading.totals[PZ_RING_FAULTS] / pz_ring_stride(PZ_RING_FAULTS);
}

/* Touches the pages from `first` up to `end`, and returns how many did not fault. */
static uint64_t count_writable(const struct pz_thread *thread, size_t first, size_t end)
{
    uint64_t before = faults_in(pz_counters_read(&thread->fast.counters));
    for (size_t page = first; page < end; page++)
        touch(thread, page);
    uint64_t faults = faults_in(pz_counters_read(&thread->fast.counters)) - before;
    return end - first - pz_min(faults, end - first);
}

struct pz_reading pz_read_without_write_back(struct pz_thread *thread)
{
    struct pz_counters *counters = &thread->fast.counters;
    struct pz_reading reading = pz_counters_read(counters);

    /* The thread has stored to the pages from `first` up to `end` since the last time. */
    size_t cursor_word = (size_t)(thread->fast.cursor - thread->buffer.block.words);
    size_t first_word = pz_min(thread->polling.checked_word, cursor_word);
    size_t first = first_word / page_words();
    size_t end = cursor_word > first_word ? (cursor_word - 1) / page_words() + 1 : first;
    thread->polling.checked_word = cursor_word;

    if (!are_ends_slow_to_touch(thread, first, end))
        return reading;
    if (faults_in(pz_counters_read(counters)) == faults_in(reading))
        return reading;

    found_write_back = true;
    /* Each page that is writable all the same has cost one of the thread's stores a fault. */
    uint64_t own_faults = count_writable(thread, first, end);
    count_writable(thread, 0, PZ_BLOCK_WORDS / page_words());
    uint64_t found = pz_counters_increase(counters, reading, PZ_RING_FAULTS);
    uint64_t programs = (found - pz_min(own_faults, found)) * pz_ring_stride(PZ_RING_FAULTS);
    reading.totals[PZ_RING_FAULTS] = pz_counters_read(counters).totals[PZ_RING_FAULTS];
    counters->accounted.totals[PZ_RING_FAULTS] = reading.totals[PZ_RING_FAULTS] - programs;
    return reading;
}

bool pz_dirty_if_written_back(struct pz_thread *thread, bool has_dirtied)
{
    /* A copy that was made for calibration has no block in the file. */
    if (!pz_is_writing(thread) || thread->identity.original)
        return false;
    if (has_dirtied && thread->fast.counters.sources[PZ_PAGE_FAULTS] == PZ_SOURCE_RUSAGE) {
        pz_read_without_write_back(thread);
    } else if (has_dirtied) {
        size_t pages = PZ_BLOCK_WORDS / page_words();
        found_write_back = count_writable(thread, 0, pages) < pages;
    }
    bool found = has_dirtied && found_write_back;
    found_write_back = false;
    return found;
}
