/* The sampler's socket, on which it receives what support/enrolment.h sends. */
#ifndef PZ_SAMPLER_REQUESTS_H
#define PZ_SAMPLER_REQUESTS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "support/enrolment.h"

/* Acts on a request from the process `pid`, and returns the answer. */
typedef int pz_request_handler(const struct pz_request *request, pid_t pid);

/* Returns the name and the token for PZ_SAMPLER_VARIABLE, or NULL with errno set. */
const char *pz_requests_listen(void);

/* Waits until a request comes, a signal comes or the time is up, and handles what has come. */
void pz_requests_serve(int64_t timeout_ns, pz_request_handler *handle);

#endif
