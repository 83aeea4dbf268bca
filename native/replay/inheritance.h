/* Makes a part's stand-ins for the calls that were open before it. See part.h. */
#ifndef PZ_INHERITANCE_H
#define PZ_INHERITANCE_H

#include "replay/part.h"

/* Takes a thread's first chunk in the part, whose sources have been played already. `records` start
 * with its list of open calls. */
void pz_inherit_thread(struct pz_part *part, struct pz_replayed_thread *thread,
                       const struct pz_chunk_record *chunk, struct pz_records records);

/* Keeps a stand-in's tag or count. Returns false if memory runs out. */
bool pz_inherit_value(struct pz_part *part, struct pz_replayed_call *stand_in,
                      const uint64_t *record);

/* These take a record about a suspended call that the part does not have. They play it and return
 * true if that call is from before the part. */
bool pz_inherit_resumed(struct pz_part *part, struct pz_replayed_thread *thread,
                        const struct pz_call_record *record, uint64_t probe);
bool pz_inherit_ended(struct pz_part *part, struct pz_replayed_thread *thread,
                      const struct pz_parked_end_record *record);

#endif
