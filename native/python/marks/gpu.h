/* What perfzone.integrations.gpu needs in order to record a zone. */
#ifndef PZ_MARKS_GPU_H
#define PZ_MARKS_GPU_H

#include <Python.h>
#include <stdbool.h>

extern PyMethodDef pz_gpu_functions[];

/* Has the timers hand in their results, as a stall. False with an exception, such as Ctrl-C's. */
bool pz_collect_gpu_zones(void);

#endif
