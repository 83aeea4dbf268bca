/* Keeps hooks that count on top of Python's and NumPy's allocators, for as long as they have users.
 * Any thread may call these functions, with or without the GIL.
 *
 * The state is the process's, so an extension that uses this must link libperfzone.so. */
#ifndef PZ_ALLOCATIONS_HOOKS_H
#define PZ_ALLOCATIONS_HOOKS_H

#include <stdint.h>

#include "allocations/python_tables.h"
#include "support/compiler.h"

/* Adds a user. Returns false, and adds none, if the process has a Python that cannot be hooked. */
PZ_EXPORT bool pz_private_hooks_acquire(void);
PZ_EXPORT void pz_private_hooks_release(void);

/* Whether they have ever had a user. */
PZ_EXPORT bool pz_private_hooks_were_used(void);

/* Has the table of NumPy's default handler hooked along with Python's. */
PZ_EXPORT void pz_private_hooks_add_numpy(struct pz_allocator *table);

/* Puts back any hook that another tool has removed. It returns a number that has changed if any
 * allocation may have been missed since an earlier call. Only a user may call it. */
PZ_EXPORT uint64_t pz_private_hooks_check(void);

#endif
