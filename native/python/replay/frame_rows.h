/* The module's functions for the average frame: its rows, their text and their JSON. */
#ifndef PZ_PYTHON_FRAME_ROWS_H
#define PZ_PYTHON_FRAME_ROWS_H

#include <Python.h>

extern PyMethodDef pz_frame_row_functions[];

#endif
