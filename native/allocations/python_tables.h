/* Finds the tables of functions through which Python allocates. */
#ifndef PZ_ALLOCATIONS_PYTHON_TABLES_H
#define PZ_ALLOCATIONS_PYTHON_TABLES_H

#include <stdbool.h>
#include <stddef.h>

#include "allocations/tally.h"

/* Python's PyMemAllocatorEx. NumPy's PyDataMemAllocator differs only in the arguments of `free`. */
struct pz_allocator {
    void *context;
    void *(*malloc)(void *context, size_t bytes);
    void *(*calloc)(void *context, size_t count, size_t item_bytes);
    void *(*realloc)(void *context, void *block, size_t bytes);
    void (*free)(void *context, void *block);
};

/* The raw, the memory and the object domain. */
enum { PZ_PYTHON_DOMAINS = 3 };

bool pz_process_has_python(void);

/* Gives the address of the table that Python itself calls for a domain, or NULL if that cannot be
 * found. One thread at a time may call this. */
struct pz_allocator *pz_find_python_table(int domain);

/* Where Python's machine code lies. It is known once a table has been sought. */
struct pz_code_range pz_python_code(void);

/* If tracemalloc's functions are in one of those tables, this gives the copy that it took of what
 * was there before, which it calls and will put back. Otherwise it gives NULL. */
struct pz_allocator *pz_table_saved_by_tracemalloc(const struct pz_allocator *table);

#endif
