/* One sampled process, from its enrolment until it ends or calls exec. */
#ifndef PZ_SAMPLER_PROCESS_H
#define PZ_SAMPLER_PROCESS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "sampler/run.h"
#include "sampler/schedule.h"
#include "support/enrolment.h"

struct pz_process;

/* Returns 0 if the process that sent this request can be read, or else an errno. ESRCH means that
 * it has ended or called exec since. */
int pz_check_sender(const struct pz_request *request, pid_t pid);

/* Returns NULL if it cannot be sampled. If that is a refusal, the recording is told why. */
struct pz_process *pz_process_open(const struct pz_run *run, const struct pz_request *request,
                                   pid_t pid);
void pz_process_close(struct pz_process *process);

pid_t pz_process_id(const struct pz_process *process);

/* Takes in a later enrolment from the same id. Returns false if that is from another program. */
bool pz_process_update(struct pz_process *process, const struct pz_request *request);

/* A tick first observes every process, and then writes what it has seen. Observing returns false
 * once the process can be sampled no more. */
bool pz_process_observe(struct pz_process *process, struct pz_tick *tick);
void pz_process_write(struct pz_process *process, const struct pz_tick *tick);

/* Whether it can still be sampled. */
bool pz_process_is_readable(struct pz_process *process);

/* For a reader that is waiting, this also writes the runs of samples that are still growing. */
void pz_process_flush(struct pz_process *process, bool is_for_reader);

#endif
