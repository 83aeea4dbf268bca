/* The process's attributes. Each thread copies them into its own records, so that a chunk says
 * which of them its calls began under. Every function needs the lock. */
#ifndef PZ_RECORD_ATTRS_H
#define PZ_RECORD_ATTRS_H

#include "record/base/thread.h"

/* Whether any has changed since the thread last wrote them. */
bool pz_attrs_changed(const struct pz_thread *thread);

/* The first writes all that are set, and the second those that are new to the thread, removals
 * included. Neither writes more than pz_attrs_words(). */
void pz_attrs_put_all(struct pz_thread *thread);
void pz_attrs_put_changes(struct pz_thread *thread);
size_t pz_attrs_words(void);

/* Returns NULL past the last. One that has been removed has the type PZ_NONE. */
const struct pz_value *pz_attr_at(size_t at);

#endif
