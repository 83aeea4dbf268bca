/* The kernel's *run delay* of a thread: all the time for which it has been runnable without a CPU.
 *
 * It is in /proc/thread-self/schedstat. Just after a sleep, opening that costs about as much as the
 * sleep's two switches, and ten times as much as reading it. So a recording sets a few descriptors
 * aside, and lends them to its first threads. The program's number of open files then stays the
 * same however many threads come and go. Any further thread opens the file for each reading.
 */
#ifndef PZ_RECORD_RUN_DELAY_H
#define PZ_RECORD_RUN_DELAY_H

#include "record/base/thread.h"

/* These set the descriptors aside and close them, as the recording's file is opened and closed.
 * Both need the lock. */
void pz_run_delay_open(void);
void pz_run_delay_close(void);

/* These lend the calling thread a descriptor if one is free, and take any thread's back. Both need
 * the lock. */
void pz_run_delay_join(struct pz_thread *thread);
void pz_run_delay_leave(struct pz_thread *thread);

/* Returns the calling thread's run delay, or minus an errno. That is ENODATA if the kernel keeps no
 * such figure. It leaves errno alone, and the thread cannot be cancelled in it. */
int64_t pz_run_delay_ns(struct pz_thread *thread);

#endif
