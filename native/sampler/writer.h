/* Writes one process's file of stack samples. All calls come from one thread.
 *
 * Nothing here fails in a way that the caller must handle. If memory or the disk runs out, the
 * samples that depend on it are dropped, and the file tells its readers what it lacks.
 * Times are on the sampled process's CLOCK_MONOTONIC.
 */
#ifndef PZ_SAMPLER_WRITER_H
#define PZ_SAMPLER_WRITER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "format/samples.h"

struct pz_samples_file;

struct pz_sampled_process {
    const char *directory; /* of the recording, which must have its manifest by the first flush */
    const char *run_id;
    pid_t pid;          /* as the sampler sees it, for /proc */
    pid_t own_pid;      /* as getpid() gives it in the process; the samples' tids are its own too */
    const char *host;   /* as gethostname() gives it in the process, or NULL for the sampler's */
    int64_t start_ns;   /* now */
    uint64_t max_bytes; /* the whole of --max-size, of which samples get a share; 0 is no limit */
};

/* Notes the process's command and namespace. The file itself is made by the first flush that has a
 * sample or a warning to write. Returns NULL only if memory runs out. */
struct pz_samples_file *pz_samples_open(const struct pz_sampled_process *process);

/* Every id becomes invalid when this number changes, which it does only in pz_samples_flush().
 * That is what bounds the sampler's memory. Whoever keeps ids must then forget them. A sample that
 * has a stale id is dropped. */
uint32_t pz_samples_generation(const struct pz_samples_file *file);

/* Interns a string, which may hold any bytes. The empty string is 0. */
pz_string_id pz_samples_string(struct pz_samples_file *file, const void *bytes, size_t size);

/* Interns the path of a source file or a library. The first time, it also notes the file's size and
 * modification time, so that a reader can tell whether it has changed. */
pz_string_id pz_samples_path(struct pz_samples_file *file, const char *path);

/* Interns one frame below its caller's stack. */
pz_stack_id pz_samples_stack(struct pz_samples_file *file, const struct pz_stack_record *frame);

/* Gives what an id stands for, or NULL. The pointer lasts until the next call that interns. */
const struct pz_stack_record *pz_samples_frame(const struct pz_samples_file *file, pz_stack_id id);

/* Gives a string up to its first NUL, or "". The pointer lasts until the next call of this. */
const char *pz_samples_text(const struct pz_samples_file *file, pz_string_id id);

/* Adds one sample, whose `span_ns` and `count` are ignored. `is_unchanged` says that its thread, or
 * its task if it is PZ_WAITING_AWAIT, has not run since its previous sample. The two are then
 * merged if they are alike, into a run of at most a second. */
void pz_samples_add(struct pz_samples_file *file, const struct pz_sample_record *sample,
                    bool is_unchanged);

/* Sets a note, of which the last value for each key counts. Setting the same value again is cheap.
 * format/samples.h lists the keys. All but the threads' names share about 3 KiB. */
void pz_samples_note(struct pz_samples_file *file, const char *key, const char *value);

/* Counts a stack that was dropped because it changed as it was read. */
void pz_samples_count_torn(struct pz_samples_file *file);

/* Appends what is new, and says that the process has been watched up to `now_ns`. To be called
 * about every 100 ms, between ticks. The size limit is kept by another thread. */
void pz_samples_flush(struct pz_samples_file *file, int64_t now_ns);

/* Makes the next flush write every sample, which it otherwise does not for a run that goes on. */
void pz_samples_end_runs(struct pz_samples_file *file);

/* Says that the process was not watched between the last flush and `now_ns`, as when its recording
 * was switched off. */
void pz_samples_skip(struct pz_samples_file *file, int64_t now_ns);

/* Flushes, marks the file as complete and frees it. No tick has been missed up to `now_ns`, though
 * the process may have ended or called exec before then. */
void pz_samples_close(struct pz_samples_file *file, int64_t now_ns);

#endif
