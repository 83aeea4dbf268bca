/* Describes the running interpreter for the sampler. */
#ifndef PZ_STACKS_LAYOUT_H
#define PZ_STACKS_LAYOUT_H

#include "format/python_layout.h"

/* The caller must hold the GIL. This never raises, and what it returns lasts as long as the process
 * and its forked children. If stacks cannot be read, the layout says why. */
const struct pz_python_layout *pz_describe_python(void);

#endif
