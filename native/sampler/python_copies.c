/* Gathers scattered spans of another process's memory with one system call. */
#include "sampler/python_copies.h"

#include <sys/uio.h>

#include "sampler/memory.h"
#include "support/compiler.h"

enum {
    MIN_PAGE_BYTES = 4096,
    /* Copying this much costs about as much as one more span. It is less than a page, so a gap
     * between two mapped spans is mapped. */
    MAX_GAP_BYTES = 768,
    /* A stack's frames alternate between a few places: the data stack, the C stack and the heap. */
    SPANS_TO_TRY = 4,
};

static uint64_t end_of(struct pz_span span) { return span.address + span.size; }

static bool is_plausible(struct pz_span span)
{
    return span.address >= MIN_PAGE_BYTES && span.address <= INT64_MAX;
}

void pz_clear_copy(struct pz_copy *copy) { copy->count = copy->used_bytes = 0; }

bool pz_plan_span(struct pz_copy *copy, struct pz_span span)
{
    if (!is_plausible(span) || copy->used_bytes + span.size + MAX_GAP_BYTES > PZ_COPY_BYTES)
        return false;
    for (size_t back = 1; back <= pz_min(copy->count, (size_t)SPANS_TO_TRY); back++) {
        struct pz_span *near = &copy->spans[copy->count - back];
        if (span.address > end_of(*near) + MAX_GAP_BYTES ||
            near->address > end_of(span) + MAX_GAP_BYTES)
            continue;
        uint64_t start = pz_min(span.address, near->address);
        size_t size = pz_max(end_of(span), end_of(*near)) - start;
        copy->used_bytes += size - near->size;
        *near = (struct pz_span){start, size};
        return true;
    }
    if (copy->count == PZ_MAX_SPANS)
        return false;
    copy->spans[copy->count++] = span;
    copy->used_bytes += span.size;
    return true;
}

struct transfer {
    struct iovec local[PZ_COPIES * PZ_MAX_SPANS + PZ_MAX_BETWEEN];
    struct iovec remote[PZ_COPIES * PZ_MAX_SPANS + PZ_MAX_BETWEEN];
    size_t count, bytes;
};

static void add_part(struct transfer *transfer, struct pz_span span, void *into)
{
    transfer->local[transfer->count] = (struct iovec){into, span.size};
    transfer->remote[transfer->count++] =
        (struct iovec){(void *)(uintptr_t)span.address, span.size};
    transfer->bytes += span.size;
}

static void place_spans(struct pz_copy *copy)
{
    size_t offset = 0;
    for (size_t i = 0; i < copy->count; i++) {
        copy->offsets[i] = offset;
        offset += copy->spans[i].size;
    }
}

bool pz_take_copies(pid_t pid, struct pz_copy *copies, size_t count,
                    const struct pz_between *between, size_t between_count)
{
    static struct transfer transfer;
    transfer.count = transfer.bytes = 0;
    struct pz_copy *last = &copies[count - 1];
    for (struct pz_copy *copy = copies; copy < last; copy++) {
        place_spans(copy);
        for (size_t i = 0; i < copy->count; i++)
            add_part(&transfer, copy->spans[i], copy->bytes + copy->offsets[i]);
    }
    for (size_t i = 0; i < between_count; i++)
        add_part(&transfer, between[i].span, between[i].into);
    place_spans(last);
    for (size_t i = last->count; i-- > 0;)
        add_part(&transfer, last->spans[i], last->bytes + last->offsets[i]);
    return process_vm_readv(pid, transfer.local, transfer.count, transfer.remote, transfer.count,
                            0) == (ssize_t)transfer.bytes;
}

const uint8_t *pz_find_span(const struct pz_copy *copy, struct pz_span span)
{
    if (!is_plausible(span))
        return NULL;
    for (size_t i = 0; i < copy->count; i++) {
        if (span.address >= copy->spans[i].address && end_of(span) <= end_of(copy->spans[i]))
            return copy->bytes + copy->offsets[i] + (span.address - copy->spans[i].address);
    }
    return NULL;
}

const uint8_t *pz_fetch_span(pid_t pid, struct pz_copy *copy, struct pz_span span)
{
    if (!is_plausible(span))
        return NULL;
    size_t before = span.address % MIN_PAGE_BYTES;
    struct pz_span pages = {span.address - before, span.size + before};
    pages = pz_extend_span(pages, MIN_PAGE_BYTES);
    uint8_t *into = copy->bytes + copy->used_bytes;
    if (copy->count == PZ_MAX_SPANS || copy->used_bytes + pages.size > PZ_COPY_BYTES ||
        !pz_read_memory(pid, pages.address, into, pages.size))
        return NULL;
    copy->spans[copy->count] = pages;
    copy->offsets[copy->count++] = copy->used_bytes;
    copy->used_bytes += pages.size;
    return into + before;
}

struct pz_span pz_extend_span(struct pz_span span, size_t more)
{
    size_t left_in_page = -end_of(span) % MIN_PAGE_BYTES;
    span.size += pz_min(more, left_in_page);
    return span;
}
