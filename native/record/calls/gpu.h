/* GPU zones. private.h has the functions that record them. */
#ifndef PZ_RECORD_GPU_H
#define PZ_RECORD_GPU_H

#include <stdbool.h>

/* Both need the lock. The first brings the recording's count of lost zones up to date. */
void pz_gpu_note_losses(void);
void pz_gpu_close(void);

#endif
