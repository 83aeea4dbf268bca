/* What /proc says about how one thread is being scheduled. */
#ifndef PZ_SAMPLER_THREAD_FILES_H
#define PZ_SAMPLER_THREAD_FILES_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* The descriptors are opened as they are needed, and are -1 until then. */
struct pz_thread_files {
    pid_t pid, tid;
    int schedstat, status, stat;
};

/* A thread cannot run without this changing. */
struct pz_progress {
    uint64_t cpu_ns;     /* While it runs, this lags by up to one tick of the scheduler. */
    uint64_t delay_ns;   /* the waits for a CPU that have ended */
    uint64_t arrivals;   /* how often it has been given a CPU; 0 if the kernel does not count */
    uint64_t departures; /* how often it has left one, which is read only if arrivals are not */
};

struct pz_thread_status {
    bool is_runnable;
    uint64_t blocks;      /* voluntary switches */
    uint64_t preemptions; /* the others */
    pid_t own_tid;        /* in the process's namespace */
    char name[64];
};

struct pz_placement {
    bool is_runnable;
    int cpu; /* the one that it is on or is waiting for, or was last on */
};

struct pz_thread_files pz_thread_files_for(pid_t pid, pid_t tid);

/* These return false if the thread has ended. They take about 1, 8 and 4 microseconds. */
bool pz_read_progress(struct pz_thread_files *files, struct pz_progress *progress);
bool pz_read_status(struct pz_thread_files *files, struct pz_thread_status *status);
bool pz_read_placement(struct pz_thread_files *files, struct pz_placement *placement);

/* Whether so many descriptors are open that this one, or these, should be closed after each use. */
bool pz_is_descriptor_scarce(int fd);
bool pz_thread_files_are_too_many(const struct pz_thread_files *files);

/* The files can still be read afterwards. */
void pz_thread_files_close(struct pz_thread_files *files);

#endif
