/* Breadth-first search with OpenMP, marked with DynoGraph's hooks and perfzone's zones. */

#include <hooks_c.h>
#include <perfzone.h>
#include <stdlib.h>

/* Vertex v's neighbours are targets[starts[v]] up to targets[starts[v + 1]]. `levels` starts as -1
 * everywhere. Returns how many levels there are, or -1 without memory. */
int search(int vertices, const int *starts, const int *targets, int source, int *levels)
{
    int *queue = malloc(sizeof *queue * (size_t)vertices), level = 0;
    if (!queue)
        return -1;
    hooks_region_begin("search");
    levels[queue[0] = source] = 0;
    for (int first = 0, end = 1; first < end; level++) {
        PZ_ZONE("level");
        pz_tag_int("frontier", end - first);
        int last = end;
#pragma omp parallel for schedule(dynamic, 256)
        for (int at = first; at < last; at++) {
            int vertex = queue[at];
            for (int edge = starts[vertex]; edge < starts[vertex + 1]; edge++)
                if (__sync_bool_compare_and_swap(&levels[targets[edge]], -1, level + 1))
                    queue[__sync_fetch_and_add(&end, 1)] = targets[edge];
            hooks_traverse_edges((uint64_t)(starts[vertex + 1] - starts[vertex]));
        }
        first = last;
    }
    hooks_set_stat_i64("levels", level);
    hooks_region_end();
    free(queue);
    return level;
}
