/* What stopping and flushing need to do for GPU zones. Both functions need the lock; private.h has
 * those that record the zones. */
#ifndef PZ_RECORD_GPU_H
#define PZ_RECORD_GPU_H

/* Brings the file's counts of lost zones up to date. */
void pz_gpu_note_losses(void);

/* Resets those counts for the next file. */
void pz_gpu_close(void);

#endif
