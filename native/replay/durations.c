/* Writes and reads the compact form of some durations. */

#include "replay/durations.h"

#include "replay/sink.h"

/* The same histogram, without the empty buckets at its ends. */
static struct pz_histogram trimmed(struct pz_histogram histogram)
{
    while (histogram.size && !histogram.counts[histogram.size - 1])
        histogram.size--;
    for (; histogram.size && !histogram.counts[0]; histogram.size--) {
        histogram.counts++;
        histogram.first++;
    }
    return histogram;
}

void pz_durations_write(const struct pz_durations *durations, struct pz_bytes *to)
{
    struct pz_histogram histogram = trimmed(durations->histogram);
    pz_add_varint(to, histogram.size);
    if (!histogram.size)
        return;
    pz_add_varint(to, histogram.first);
    pz_add_varint(to, durations->total_ns);
    pz_add_varint(to, durations->min_ns);
    pz_add_varint(to, durations->max_ns);
    for (uint32_t at = 0; at < histogram.size; at++) {
        pz_add_varint(to, histogram.counts[at]);
        if (histogram.counts[at])
            continue;
        uint32_t first_empty = at;
        while (!histogram.counts[at + 1])
            at++;
        pz_add_varint(to, at - first_empty);
    }
}

/* Reads all but the counts into `head`, and makes room for those in `histogram`. */
static bool read_head(struct pz_durations *head, struct pz_varints *from,
                      struct pz_histogram *histogram)
{
    *head = PZ_NO_DURATIONS;
    uint64_t buckets = pz_bucket_of(UINT64_MAX) + 1;
    uint64_t size = pz_take_varint(from);
    if (!size)
        return true;
    uint64_t first = pz_take_varint(from);
    if (first >= buckets || size > buckets - first) {
        pz_varints_fail(from);
        return true;
    }
    head->histogram = (struct pz_histogram){.first = (uint32_t)first, .size = (uint32_t)size};
    head->total_ns = pz_take_varint(from);
    head->min_ns = pz_take_varint(from);
    head->max_ns = pz_take_varint(from);
    return pz_histogram_add(histogram, (uint32_t)first, 0) &&
           pz_histogram_add(histogram, (uint32_t)(first + size - 1), 0);
}

PZ_INLINE void read_counts(struct pz_histogram *histogram, struct pz_histogram head,
                           struct pz_varints *from, bool removes)
{
    struct pz_varints cursor = *from; /* A copy can stay in registers. */
    for (uint64_t at = 0; at < head.size && !cursor.is_damaged; at++) {
        uint64_t *sum = &histogram->counts[head.first - histogram->first + at];
        uint64_t count = pz_take_varint(&cursor);
        *sum = removes ? pz_sub_or_zero(*sum, count) : *sum + count;
        if (!count)
            at += (uint32_t)pz_take_varint(&cursor);
    }
    *from = cursor;
}

bool pz_durations_merge(struct pz_durations *durations, struct pz_varints *from)
{
    struct pz_durations head;
    if (!read_head(&head, from, &durations->histogram))
        return false;
    read_counts(&durations->histogram, head.histogram, from, false);
    durations->total_ns += head.total_ns;
    durations->min_ns = pz_min(durations->min_ns, head.min_ns);
    durations->max_ns = pz_max(durations->max_ns, head.max_ns);
    return true;
}

bool pz_durations_remove(struct pz_durations *durations, struct pz_varints *from)
{
    struct pz_durations head;
    if (!read_head(&head, from, &durations->histogram))
        return false;
    read_counts(&durations->histogram, head.histogram, from, true);
    durations->total_ns = pz_sub_or_zero(durations->total_ns, head.total_ns);
    struct pz_histogram left = trimmed(durations->histogram);
    if (!left.size) {
        durations->min_ns = UINT64_MAX;
        durations->max_ns = 0;
        return true;
    }
    uint32_t last = left.first + left.size - 1;
    if (pz_bucket_of(durations->min_ns) != left.first)
        durations->min_ns = pz_min(pz_bucket_middle(left.first), durations->max_ns);
    if (pz_bucket_of(durations->max_ns) != last)
        durations->max_ns = pz_max(pz_bucket_middle(last), durations->min_ns);
    return true;
}
