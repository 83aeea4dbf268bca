/* What the kernel tells a thread about itself, without a system call, in its area for restartable
 * sequences. glibc 2.35 and later register such an area for every thread.
 *
 * A thread can have only one. So where the C library has registered none, perfzone does without,
 * and leaves it to the program's allocator.
 */
#ifndef PZ_RSEQ_H
#define PZ_RSEQ_H

#include <stdbool.h>
#include <stdint.h>

/* A word that always holds the calling thread's CPU number, or NULL. */
const uint32_t *pz_rseq_cpu_word(void);

/* A word that holds pz_rseq_arm()'s result until the calling thread is next preempted, or NULL. A
 * signal changes it too, as does the program's own use of restartable sequences. */
uint32_t *pz_rseq_preemption_word(void);
uint32_t pz_rseq_arm(uint32_t *preemption_word);

#endif
