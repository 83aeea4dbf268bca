/* A file of calls as the Contents of recording/contents.py, in both directions. */
#ifndef PZ_CONTENTS_H
#define PZ_CONTENTS_H

#include <Python.h>

#include "replay/reader.h"

/* The type OpenFile of _replay.pyi. */
extern PyTypeObject pz_open_file_type;

/* Opens a path, given as bytes, or assembles a Contents, which must outlive the reader. Returns
 * false with an exception set. Call pz_reader_close whatever this returns. */
bool pz_py_open_reader(struct pz_reader *reader, PyObject *file);

/* Sets the exception for a failed read, unless the fetching of a block has set one. */
void pz_py_read_failed(void);

#endif
