/* The functions through which Python has NumPy's arrays counted among the allocations. */
#ifndef PZ_NUMPY_ARRAYS_H
#define PZ_NUMPY_ARRAYS_H

#include "python/compatibility.h"

extern PyMethodDef pz_numpy_functions[];

#endif
