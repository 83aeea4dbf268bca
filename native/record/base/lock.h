/* The recorder's one lock. Wherever a comment in the recorder says "the lock", it means this. */
#ifndef PZ_RECORD_LOCK_H
#define PZ_RECORD_LOCK_H

#include <stdbool.h>

/* It guards all that threads share, and is not recursive. While it is held the thread cannot be
 * cancelled, and unlocking restores errno to what the program had in it. */
void pz_lock(void);
void pz_unlock(void);

/* As pz_lock, but it returns false if the lock has not come free within a second. This is for code
 * that the program may call with a lock of its own held, which the recorder's holder might need. */
bool pz_lock_unless_stuck(void);

/* Whether this thread holds the lock or is taking it. It may be, if a signal handler calls
 * exit(). */
bool pz_is_locking(void);

#endif
