/* The one lock of this library's tables. It is never held across a call of the recorder's. */
#ifndef PZ_ANNOTATIONS_LOCK_H
#define PZ_ANNOTATIONS_LOCK_H

/* What is allocated between these two is not counted as the program's. */
void pz_lock_tables(void);
void pz_unlock_tables(void);

#endif
