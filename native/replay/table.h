/* A sink that keeps every call, as arrays that Python wraps without copying.
 * perfzone/recording describes the same structures to NumPy. */
#ifndef PZ_TABLE_H
#define PZ_TABLE_H

#include "replay/row.h"
#include "support/pool.h"

struct pz_table_row {
    int32_t attributes;          /* which set of them, or -1 */
    int32_t task;                /* or -1 */
    struct pz_row_record record; /* its events follow */
};

struct pz_cell {
    uint64_t owner; /* a row, or for PZ_ATTR a set */
    uint64_t bits;  /* the number, or the index of the text */
    uint32_t key;
    uint16_t kind;
    uint16_t type;
};

struct pz_table_task {
    int64_t spawner; /* or -1 */
    uint64_t name;   /* the index of the text */
};

/* Of a GPU zone. -1 is unknown. */
struct pz_table_launch {
    uint64_t row;
    int64_t frame, call, error_ns;
};

struct pz_table {
    struct pz_sink sink;
    const struct pz_catalog *catalog;
    bool filtered; /* it keeps only the wanted zones */
    struct pz_map wanted_zones;

    struct pz_vector rows; /* in bytes */
    struct pz_vector cells;
    struct pz_vector tasks;
    struct pz_vector launches;
    struct pz_vector text;      /* of all cells and tasks, end to end */
    struct pz_vector text_ends; /* uint64_t */
    int32_t attribute_sets;

    struct pz_pool threads;
};

void pz_table_init(struct pz_table *table, const struct pz_catalog *catalog);

/* Sets aside addresses for the most that so many blocks can hold, if it can. Faulting in a large
 * table would otherwise take longer than filling it. */
void pz_table_reserve(struct pz_table *table, size_t blocks);

void pz_table_free(struct pz_table *table);

#endif
