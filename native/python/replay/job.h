/* A *job* is one reading of one file for Python. These are the steps that every function of _replay
 * takes around its sink. Those that return false have set an exception. */
#ifndef PZ_JOB_H
#define PZ_JOB_H

#include <Python.h>

#include "replay/excerpt.h"
#include "replay/player.h"

/* Start from {0}. */
struct pz_job {
    struct pz_window window;
    PyObject *progress; /* a function that takes the fraction done */
    int shows_task_calls;
    bool is_narrowed; /* only the calls in `chosen` count */
    struct pz_ids chosen;
    bool is_excerpt; /* `excerpt` has been found, and later replays see only its calls */
    struct pz_excerpt excerpt;

    /* The caller may set these once the job is open. With no `interest`, blocks are skipped only if
     * some calls are chosen, and the sink has no use for the others. */
    const struct pz_splitting *splitting;
    const struct pz_interest *interest;

    struct pz_reader reader;
    struct pz_replay replay; /* the latest */
    struct pz_player player;
    struct pz_interest in_chosen;
    struct pz_skipping skipping;
    enum { PZ_UNTRACED, PZ_TRACED, PZ_UNTRACEABLE } ancestry; /* once for an `interest` */
    int plays, plays_done; /* replays, for the progress; 0 `plays` at the start means one */
    double shown;          /* the fraction that `progress` was last given */
};

/* Takes a Reading of _replay.pyi, and opens the file. Call pz_job_finish whatever this returns. */
bool pz_job_open(struct pz_job *job, PyObject *reading);

/* Replays the file into a sink, with the help of other cores. The GIL is released while blocks are
 * played. */
bool pz_job_play(struct pz_job *job, struct pz_sink *sink);

/* The three steps of that, for one who plays a few blocks at a time, and has no help. `until` is
 * above 0. */
bool pz_job_begin_play(struct pz_job *job, struct pz_sink *sink);
bool pz_job_play_blocks(struct pz_job *job, size_t until);
bool pz_job_end_play(struct pz_job *job);

/* A snapshot's totals cannot be split, so a reading of only some calls leaves them out. */
bool pz_job_is_partial(const struct pz_job *job);

/* Adds to `zones` each zone for which the Python function `wanted` returns True. */
bool pz_job_choose_zones(const struct pz_job *job, PyObject *wanted, struct pz_map *zones);

/* Adds to `calls` the 64-bit ids in a buffer of Python's. */
bool pz_job_choose_calls(struct pz_ids *calls, const char *ids, size_t bytes);

/* Appends a pz_frame_record for the start of each frame. */
bool pz_job_read_frames(struct pz_job *job, struct pz_vector *frames);

/* Frees the job, and takes over the reference to `contents`. Returns (process, contents), or NULL
 * if `contents` is NULL. */
PyObject *pz_job_finish(struct pz_job *job, PyObject *contents);

/* Raises MemoryError and returns false. */
static inline bool pz_job_out_of_memory(void)
{
    PyErr_NoMemory();
    return false;
}

#endif
