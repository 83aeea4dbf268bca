/* Where the regions' lines go: to HOOKS_FILENAME, or else to standard output.
 *
 * Under MPI every key becomes an array by rank, and no rank may wait for another. So each keeps its
 * lines in a file of its own, and the last one to exit merges them.
 */
#ifndef PZ_LINES_H
#define PZ_LINES_H

#include "hooks/fields.h"

/* Writes one region's line. Only one thread may call this at a time. */
void pz_lines_add(const struct pz_fields *fields);

#endif
