/* The macros with which DynoGraph's benchmarks count edges, over hooks_traverse_edges. As in the
 * original, they count only if ENABLE_DYNOGRAPH_EDGE_COUNT is defined. */

/* A program's own header of this name comes first, wherever it is on the include path. */
#if __has_include_next(<dynograph_edge_count.h>)
#pragma GCC system_header /* Otherwise -Wpedantic warns of the next line. */
#include_next <dynograph_edge_count.h>
#elif !defined(PERFZONE_DYNOGRAPH_EDGE_COUNT_H)
#define PERFZONE_DYNOGRAPH_EDGE_COUNT_H

#include "hooks_c.h"

/* The original includes these, and its programs may rely on that. */
#include <inttypes.h>
#include <stddef.h>
#ifdef _OPENMP
#include <omp.h>
#endif

static inline void dynograph_edge_count_traverse_edges(int64_t edges)
{
#ifdef ENABLE_DYNOGRAPH_EDGE_COUNT
    hooks_traverse_edges((uint64_t)edges);
#else
    (void)edges;
#endif
}

#define DYNOGRAPH_EDGE_COUNT_TRAVERSE_EDGE() dynograph_edge_count_traverse_edges(1)
#define DYNOGRAPH_EDGE_COUNT_TRAVERSE_MULTIPLE_EDGES(edges)                                        \
    dynograph_edge_count_traverse_edges(edges)

#endif
