/* What Python needs to know of how a process was launched: its job, and its command line. */
#ifndef PZ_MARKS_LAUNCH_H
#define PZ_MARKS_LAUNCH_H

#include <Python.h>

extern PyMethodDef pz_launch_functions[];

#endif
