/* Begins a part, and adds it to the whole replay if that is exact. See part.h. */
#ifndef PZ_JOIN_H
#define PZ_JOIN_H

#include "replay/part.h"

/* Readies a part for the blocks from that serial on, which are then played into its `replay`. Only
 * the settings of `whole` are read. Call pz_part_free even if the part is not usable. */
void pz_part_init(struct pz_part *part, const struct pz_replay *whole,
                  const struct pz_splitting *splitting, uint64_t first_serial);

/* Roughly how much memory it holds. */
size_t pz_part_bytes(const struct pz_part *part);

/* The whole replay must have played all that comes before the part. It is then left as if it had
 * played the part's blocks too, or else this returns false and has changed nothing. */
bool pz_part_join(struct pz_replay *whole, struct pz_part *part);

void pz_part_free(struct pz_part *part);

#endif
