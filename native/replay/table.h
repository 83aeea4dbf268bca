/* A sink that keeps every call, as arrays that Python wraps without copying.
 * perfzone/recording describes the same structures to NumPy. */
#ifndef PZ_TABLE_H
#define PZ_TABLE_H

#include "replay/row.h"
#include "support/pool.h"

/* The status of a row until its call ends or is abandoned. No row that Python sees has it. */
#define PZ_ROW_OPEN INT32_MIN

struct pz_table_row {
    int32_t attributes;          /* which set of them, or -1 */
    int32_t task;                /* an index into `tasks`, or -1 */
    struct pz_row_record record; /* its events follow */
};

/* One value of a tag, count or attribute. */
struct pz_cell {
    uint64_t owner; /* a row; for PZ_ATTR a set; in `spawner_cells` the id of a call */
    uint64_t bits;  /* the number, or the index of the text */
    uint32_t key;   /* a string */
    uint16_t kind;  /* PZ_TAG, PZ_COUNT or PZ_ATTR */
    uint16_t type;  /* a pz_value_type */
};

struct pz_table_task {
    int64_t spawner; /* the call that created it, or -1 */
    uint64_t name;   /* the index of the text */
    int64_t level;   /* how many calls are above its outermost ones in the report's tree */
};

/* Where a GPU zone was launched. -1 is unknown. */
struct pz_table_launch {
    uint64_t row;
    int64_t frame, call, error_ns;
};

struct pz_table {
    struct pz_sink sink;
    const struct pz_catalog *catalog;
    bool filtered; /* it keeps only the wanted zones */
    struct pz_map wanted_zones;

    struct pz_vector rows; /* pz_table_row; the vector counts bytes */
    struct pz_vector cells;
    struct pz_vector spawner_cells; /* what spawned tasks set with no zone open */
    struct pz_vector tasks;
    struct pz_vector launches;
    struct pz_vector text;           /* of all cells and tasks, end to end */
    struct pz_vector text_ends;      /* a uint64_t for each text: its end in `text` */
    struct pz_vector attribute_sets; /* a size_t for each: the index of its first cell */

    size_t row_count, open_rows;
    size_t earlier_rows;    /* how many were begun in earlier batches; see batches.h */
    struct pz_pool threads; /* the `item` of each thread */
};

static inline size_t pz_table_row_bytes(const struct pz_table *table)
{
    return offsetof(struct pz_table_row, record) + pz_row_bytes(table->catalog);
}

static inline struct pz_table_row *pz_table_row_at(const struct pz_table *table, size_t index)
{
    return (void *)((char *)table->rows.items + index * pz_table_row_bytes(table));
}

void pz_table_init(struct pz_table *table, const struct pz_catalog *catalog);

/* These two are the sink's own functions, for another sink to build on. */
bool pz_table_end(struct pz_sink *sink, struct pz_replayed_thread *thread,
                  const struct pz_replayed_call *call, const struct pz_call_result *result);
bool pz_table_annotate(struct pz_sink *sink, struct pz_replayed_call *call, const uint64_t *record);

/* Adds a whole row, with the records of its task, launch and values. Its attributes become a set
 * of their own if `with_set`, and otherwise tags. Returns false if memory runs out. */
bool pz_table_add(struct pz_table *table, const struct pz_row_record *record,
                  struct pz_records values, bool with_set);

/* Reserves address space, in huge pages, for the most that so many blocks can hold, if it can.
 * Faulting in a large table would otherwise take longer than filling it. */
void pz_table_reserve(struct pz_table *table, size_t blocks);

void pz_table_free(struct pz_table *table);

#endif
