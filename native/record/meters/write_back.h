/* Keeps the faults of the recorder's own stores out of getrusage's count, and the pages that they
 * dirty out of disk-written-bytes.
 *
 * Once the kernel has written a thread's block back to disk, the first store to each of its pages
 * faults. A fault ring shows that at once. Without one, it has to be worked out at the next poll.
 */
#ifndef PZ_RECORD_WRITE_BACK_H
#define PZ_RECORD_WRITE_BACK_H

#include "record/base/thread.h"

/* Reads the default counters. If the block has been written back since the last time, this makes it
 * writable again, and accounts for the faults of that and of the stores meanwhile. */
struct pz_reading pz_read_without_write_back(struct pz_thread *thread);

/* Call this after each reading of named events, and say whether that found bytes for the disk.
 * Returns whether the block has been written back since the last time, and makes it all dirty again
 * if so. With a fault ring, the caller must discount the faults of that. */
bool pz_dirty_if_written_back(struct pz_thread *thread, bool has_dirtied);

#endif
