/* How a process asks the stack sampler to read it.
 *
 * It connects to the socket that _PERFZONE_SAMPLER names, sends one request and hangs up. It does
 * not wait, and keeps no descriptor. A forked child repeats what its parent has said. Without that
 * variable, or if the sampler has gone, these functions do nothing. They all leave errno alone.
 *
 * Each library that calls them has its own copy, and the sampler adds up what the copies say. */
#ifndef PZ_SUPPORT_ENROLMENT_H
#define PZ_SUPPORT_ENROLMENT_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/un.h>

/* Its value is the name of an abstract socket, a secret token of the same length, and "@HOST".
 * Anyone can list such sockets, so it is the token that shows a process to be one of the run's. */
#define PZ_SAMPLER_VARIABLE "_PERFZONE_SAMPLER"
#define PZ_SAMPLER_NAME_BYTES 16

enum pz_request_kind {
    PZ_REQUEST_ENROL = 1,
    PZ_REQUEST_CHECK,  /* The answer says whether the sampler may read the sender. */
    PZ_REQUEST_FLUSH,  /* The answer comes when the samples so far are in their files. */
    PZ_REQUEST_FINISH, /* The same, and the sampler ends with the last of its processes. */
    PZ_REQUEST_STOP,   /* The same, and the sampler ends now. */
};

struct pz_request {
    char version[16]; /* of perfzone, as a run may start a Python that has another */
    char token[PZ_SAMPLER_NAME_BYTES];
    uint32_t kind;

    /* These are as the process sees them, and it may be in namespaces of its own. */
    uint32_t pid;
    char host[72];

    /* A word of its memory, and the value that this keeps until the process ends or calls exec.
     * The value is the time at which the process first enrolled. */
    uint64_t mark_address;
    uint64_t mark;

    /* Each of these is 0 if the sender has nothing to say of it. */
    uint64_t python_layout;
    uint64_t task_table;
    uint32_t attempt; /* the start of its job that the process records into, counted from 1 */
    uint32_t unused;
};

/* Enrols the process, with what this copy has said before. */
void pz_enrol(void);

/* These enrol it too. What they point to must last as long as the process. */
void pz_enrol_python(const void *layout);
void pz_enrol_tasks(const void *table);
void pz_enrol_attempt(uint32_t attempt);

bool pz_has_yama(void);

/* Makes the next enrolment tell Yama that the sampler may read this process. That replaces whatever
 * the program has told it, as MPI does, so call this only if the program cannot have done so. */
void pz_enrol_permit(void);

/* Sends a request to the sampler that `sampler` names, and waits for its answer. Returns that,
 * which is 0 or an errno, or else -1 if none came in time. */
int pz_ask_sampler(const char *sampler, enum pz_request_kind kind, int timeout_ms);

/* Returns the length of the address, or 0 if `sampler` is not a value of the variable. */
socklen_t pz_sampler_address(const char *sampler, struct sockaddr_un *address);

#endif
