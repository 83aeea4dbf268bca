/* Starts both runs of a comparison's pair on one CPU, as CPUs can differ in speed at any moment. */
#ifndef PZ_RECORD_PLACEMENT_H
#define PZ_RECORD_PLACEMENT_H

/* Moves the calling thread to the CPU that _PERFZONE_FIRST_CPU names, if it may run there. Its
 * affinity is left as it was, so it and the threads that it starts can still use every CPU. */
void pz_move_to_first_cpu(void);

#endif
