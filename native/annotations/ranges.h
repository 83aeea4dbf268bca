/* Records a program's ranges as calls. NVTX and ITT are two fronts of this. */
#ifndef PZ_ANNOTATIONS_RANGES_H
#define PZ_ANNOTATIONS_RANGES_H

#include "annotations/names.h"

/* Opens a range on the calling thread. Tags go on it through pz_private_annotate. */
void pz_range_push(struct pz_name *domain, struct pz_name *name);

/* Closes the innermost. */
void pz_range_pop(struct pz_name *domain);

#endif
