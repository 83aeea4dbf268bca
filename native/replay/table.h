/* A sink that keeps every call, as arrays that Python wraps without copying.
 * perfzone/recording/calls.py describes the same structures to NumPy. */
#ifndef PZ_TABLE_H
#define PZ_TABLE_H

#include "replay/sink.h"

/* -1 is a value that was not measured. */
struct pz_row {
    int64_t call_id;
    int64_t parent_id;
    int64_t start_ns;
    int64_t duration_ns;
    int64_t self_ns;
    int64_t active_ns;
    int64_t stall_ns;
    int32_t zone;
    int32_t thread;
    int32_t depth;
    int32_t cpu;
    int32_t node;
    int32_t status;
    int32_t exception;
    int32_t attributes; /* which set of them */
    int64_t events[];
};

struct pz_cell {
    uint64_t owner; /* a row, or for PZ_ATTR a set */
    uint64_t bits;  /* the number, or the index of the text */
    uint32_t key;
    uint16_t kind;
    uint16_t type;
};

struct pz_table {
    struct pz_sink sink;
    const struct pz_catalog *catalog;
    bool filtered;
    struct pz_map wanted_zones;

    struct pz_vector rows; /* in bytes */
    struct pz_vector cells;
    struct pz_vector text;      /* of all cells, end to end */
    struct pz_vector text_ends; /* uint64_t */

    int32_t attribute_sets;
    struct pz_vector threads; /* pointers to each one's attributes */
};

void pz_table_init(struct pz_table *table, const struct pz_catalog *catalog);

/* If the table is filtered, it keeps only the zones given here. False without memory. */
bool pz_table_want(struct pz_table *table, uint32_t zone);

void pz_table_free(struct pz_table *table);

#endif
