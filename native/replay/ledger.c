/* Reads, merges and writes the history's rows. */

#include "replay/ledger.h"

#include "replay/sink.h"

void pz_ledger_write_row(const struct pz_ledger_row *row, struct pz_bytes *to,
                         struct pz_bytes *scratch)
{
    scratch->held.count = 0;
    pz_add_varint(scratch, row->width);
    for (size_t at = 0; at < row->width; at++)
        pz_add_varint(scratch, row->sums[at]);
    pz_durations_write(&row->durations, scratch);
    pz_add_varint(to, row->group);
    pz_add_varint(to, row->subject);
    pz_add_field(to, scratch->held.items, scratch->held.count);
    to->failed |= scratch->failed;
}

/* Returns NULL if memory runs out. */
static struct pz_ledger_row *row_of(struct pz_ledger *ledger, uint32_t group, uint32_t subject,
                                    size_t width)
{
    uint64_t key = (uint64_t)group << 32 | subject;
    struct pz_ledger_row *row = pz_map_get(&ledger->by_key, key);
    if (row)
        return row;
    row = calloc(1, sizeof *row + width * sizeof *row->sums);
    if (!row || !pz_vector_push_pointer(&ledger->rows, row)) {
        free(row);
        return NULL;
    }
    *row = (struct pz_ledger_row){group, subject, PZ_NO_DURATIONS, width, (uint64_t *)(row + 1)};
    return pz_map_put(&ledger->by_key, key, row) ? row : NULL;
}

/* A row keeps the width that it first had. Only its first sums are common to all subjects. */
static enum pz_ledger_status add_row(struct pz_ledger *ledger, uint32_t group, uint32_t subject,
                                     struct pz_varints from, bool removes)
{
    uint64_t width = pz_take_varint(&from);
    if (width > PZ_MAX_ROW_SUMS)
        return PZ_LEDGER_DAMAGED;
    struct pz_ledger_row *row = row_of(ledger, group, subject, width);
    if (!row)
        return PZ_LEDGER_OUT_OF_MEMORY;
    for (size_t at = 0; at < width; at++) {
        uint64_t term = pz_take_varint(&from);
        if (at < row->width)
            row->sums[at] = removes ? pz_sub_or_zero(row->sums[at], term) : row->sums[at] + term;
    }
    if (!(removes ? pz_durations_remove : pz_durations_merge)(&row->durations, &from))
        return PZ_LEDGER_OUT_OF_MEMORY;
    return from.is_damaged ? PZ_LEDGER_DAMAGED : PZ_LEDGER_OK;
}

enum pz_ledger_status pz_ledger_add(struct pz_ledger *ledger, struct pz_varints rows,
                                    struct pz_renumbering groups, struct pz_renumbering subjects,
                                    bool removes)
{
    enum pz_ledger_status status = PZ_LEDGER_OK;
    while (rows.at < rows.end && status == PZ_LEDGER_OK) {
        uint64_t group = pz_take_varint(&rows);
        uint64_t subject = pz_take_varint(&rows);
        struct pz_varints figures = pz_take_field(&rows);
        if (rows.is_damaged || group >= groups.count || subject >= subjects.count)
            return PZ_LEDGER_DAMAGED;
        if (groups.numbers[group] >= 0 && subjects.numbers[subject] >= 0)
            status = add_row(ledger, (uint32_t)groups.numbers[group],
                             (uint32_t)subjects.numbers[subject], figures, removes);
    }
    return status;
}

bool pz_ledger_row_is_empty(const struct pz_ledger_row *row)
{
    for (size_t at = 0; at < row->width; at++)
        if (row->sums[at])
            return false;
    return row->durations.min_ns > row->durations.max_ns;
}

static int by_subject_and_group(const void *left, const void *right)
{
    const struct pz_ledger_row *a = *(struct pz_ledger_row *const *)left;
    const struct pz_ledger_row *b = *(struct pz_ledger_row *const *)right;
    if (a->subject != b->subject)
        return pz_compare_numbers(a->subject, b->subject);
    return pz_compare_numbers(a->group, b->group);
}

void pz_ledger_write(struct pz_ledger *ledger, struct pz_bytes *to)
{
    if (ledger->rows.count)
        qsort(ledger->rows.items, ledger->rows.count, sizeof(void *), by_subject_and_group);
    struct pz_bytes scratch = {0};
    for (size_t at = 0; at < ledger->rows.count; at++) {
        const struct pz_ledger_row *row = pz_vector_at(&ledger->rows, struct pz_ledger_row *, at);
        if (!pz_ledger_row_is_empty(row))
            pz_ledger_write_row(row, to, &scratch);
    }
    pz_vector_free(&scratch.held);
}

void pz_ledger_free(struct pz_ledger *ledger)
{
    for (size_t at = 0; at < ledger->rows.count; at++) {
        struct pz_ledger_row *row = pz_vector_at(&ledger->rows, struct pz_ledger_row *, at);
        free(row->durations.histogram.counts);
        free(row);
    }
    pz_vector_free(&ledger->rows);
    pz_map_free(&ledger->by_key);
}
