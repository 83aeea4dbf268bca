/* pz.frame(), and what a program can read of its own recording without opening the file. */
#ifndef PZ_MARKS_HISTORY_H
#define PZ_MARKS_HISTORY_H

#include <Python.h>

extern PyMethodDef pz_history_functions[];

#endif
