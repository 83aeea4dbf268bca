/* Adds up the *rows* in which the history keeps its totals. A row has a group, a subject, some sums
 * and some durations. Only the caller knows what those numbers mean. docs/format.md has the bytes.
 */
#ifndef PZ_LEDGER_H
#define PZ_LEDGER_H

#include "replay/durations.h"
#include "support/map.h"

enum { PZ_MAX_ROW_SUMS = 256 };

struct pz_ledger_row {
    uint32_t group, subject;
    struct pz_durations durations;
    size_t width;
    uint64_t *sums;
};

/* Start from {0}. */
struct pz_ledger {
    struct pz_vector rows; /* pointers */
    struct pz_map by_key;
};

/* The number that each group or subject takes in the ledger, or -1 to leave its rows out. */
struct pz_renumbering {
    const int32_t *numbers;
    size_t count;
};

enum pz_ledger_status { PZ_LEDGER_OK, PZ_LEDGER_DAMAGED, PZ_LEDGER_OUT_OF_MEMORY };

/* Appends one row. `scratch` is for it to use. */
void pz_ledger_write_row(const struct pz_ledger_row *row, struct pz_bytes *to,
                         struct pz_bytes *scratch);

/* Adds some rows, or if `removes`, takes them away. */
enum pz_ledger_status pz_ledger_add(struct pz_ledger *ledger, struct pz_varints rows,
                                    struct pz_renumbering groups, struct pz_renumbering subjects,
                                    bool removes);

/* Appends the rows that are not empty, in an order that compresses well. */
void pz_ledger_write(struct pz_ledger *ledger, struct pz_bytes *to);

bool pz_ledger_row_is_empty(const struct pz_ledger_row *row);

void pz_ledger_free(struct pz_ledger *ledger);

#endif
