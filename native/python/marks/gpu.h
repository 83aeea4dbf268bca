/* The functions of the module with which perfzone.integrations.gpu records a GPU zone. */
#ifndef PZ_MARKS_GPU_H
#define PZ_MARKS_GPU_H

#include <Python.h>
#include <stdbool.h>

extern PyMethodDef pz_gpu_functions[];

/* Has the Python collector record the timestamps that have arrived. The time that this takes counts
 * as recorder overhead. Returns false with an exception, such as Ctrl-C's. */
bool pz_collect_gpu_zones(void);

#endif
