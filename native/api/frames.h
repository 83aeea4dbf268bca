/* What the functions of perfzone.h for frames share. */
#ifndef PZ_API_FRAMES_H
#define PZ_API_FRAMES_H

#include <perfzone.h>

#include "record/private.h"
#include "replay/frames.h"

static inline const char *pz_queue_or_default(const char *queue)
{
    return queue && *queue ? queue : "Queue";
}

/* The text of a string that names a zone or a queue. It lasts for good. */
const char *pz_zone_or_queue_name(uint32_t string);

/* The name of a thread of the list, or with NULL of the running recording. It may be made in
 * `room`. */
enum { PZ_THREAD_NAME_ROOM = PZ_MAX_THREAD_NAME_BYTES + 1 };
const char *pz_name_of_thread(const pz_frame_list *list, uint32_t thread,
                              char room[PZ_THREAD_NAME_ROOM]);

/* One side of a report, with its threads named in that way. Returns NULL if memory runs out. */
pz_frame_tree *pz_named_tree(const struct pz_frame_report *report, pz_side side,
                             const pz_frame_list *list);

#endif
