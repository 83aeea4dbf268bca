/* One reading of one file, for Python: what every function of the module does around its sink.
 * Those that return false have set an exception. */
#ifndef PZ_JOB_H
#define PZ_JOB_H

#include <Python.h>

#include "replay/excerpt.h"
#include "replay/reader.h"

/* Start from {0}. */
struct pz_job {
    const char *path;
    struct pz_window window;
    PyObject *progress;
    bool is_excerpt;
    struct pz_excerpt excerpt;

    struct pz_reader reader;
    struct pz_replay replay; /* the latest */
    int plays, plays_done;   /* for the progress; 0 means one */
};

/* Takes a Reading of _replay.pyi, and opens the file. Call pz_job_finish whatever this returns. */
bool pz_job_open(struct pz_job *job, PyObject *reading);

bool pz_job_play(struct pz_job *job, struct pz_sink *sink);

/* Enters the zones that the Python function says are wanted. */
bool pz_job_choose_zones(const struct pz_job *job, PyObject *wanted, struct pz_map *zones);

bool pz_job_read_frames(struct pz_job *job, struct pz_vector *frames);

/* Frees the job. Returns (process, contents), or NULL if `contents` is. */
PyObject *pz_job_finish(struct pz_job *job, PyObject *contents);

#endif
