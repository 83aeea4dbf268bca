/* The recording that IREE's hook makes when nothing else will report on its workgroups. */
#ifndef PZ_IREE_RECORDING_H
#define PZ_IREE_RECORDING_H

#include <stdlib.h>

/* A variable's value, which is empty if it is not set. */
static inline const char *pz_iree_variable(const char *name)
{
    const char *value = secure_getenv(name);
    return value ? value : "";
}

/* Starts that recording, if it is needed, and has its statistics printed at exit. Call it once. */
void pz_iree_start_recording(void);

#endif
