/* Tells the attempts of one job apart. A job that is requeued, restarted or simply started again
 * can have the same name, so each rank takes its seat in the recording's directory. A rank that
 * finds its seat taken belongs to a later attempt. */
#ifndef PZ_SUPPORT_SEATS_H
#define PZ_SUPPORT_SEATS_H

#include <stdbool.h>

/* The subdirectory that holds the seats. Each is a file named JOB.RANK. */
#define PZ_SEATS_NAME ".ranks"

/* Returns false if the directory belongs to another attempt. It is true for every process of the
 * task that has the seat, for a process that is no rank, and if no seat can be written. */
bool pz_take_seat(const char *directory);

#endif
