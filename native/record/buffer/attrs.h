/* The process's attributes. Each thread copies them into its own records, so that a chunk says
 * which of them its calls began under. */
#ifndef PZ_RECORD_ATTRS_H
#define PZ_RECORD_ATTRS_H

#include "record/base/thread.h"

/* Both need the lock. The first is the most that the second writes. */
size_t pz_attrs_words(void);
void pz_attrs_put_changes(struct pz_thread *thread);
void pz_attrs_put(struct pz_thread *thread, bool changes_only);

/* NULL past the last. A removed one has the type PZ_NONE. Lock held. */
const struct pz_value *pz_attr_at(size_t at);

bool pz_attrs_changed(const struct pz_thread *thread);

#endif
