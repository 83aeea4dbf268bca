/* A sink that the others of this directory build on. It follows one *subject*, such as a tag or the
 * duration, and gives each call's own value of it once the call has ended. The calls that a
 * snapshot kept come in the same way as the rest.
 *
 * A call's tag is what recording/tags.py makes it: the sum of its counts, or else its last tag, or
 * else its last *gift*, or else its attribute. A gift is what a spawned task set while it had no
 * zone open. It may be anywhere in the file, so gifts take a replay of their own, into `gift_sink`.
 */
#ifndef PZ_TRACKER_H
#define PZ_TRACKER_H

#include "replay/row.h"
#include "slices/call_map.h"
#include "slices/value_set.h"

/* The next four are also described in perfzone/recording/subjects.py. */
enum pz_subject_kind { PZ_OF_NOTHING, PZ_OF_TAG, PZ_OF_FIELD, PZ_OF_GIVEN };

enum pz_zone_role {
    PZ_ZONE_HAS_VALUES = 1, /* otherwise its calls are as if they had none */
    PZ_ZONE_HAS_TAGS = 2,   /* this and the next tell the collector's tags from their namesakes */
    PZ_ZONE_HAS_OTHERS = 4, /* counts and attributes */
    PZ_ZONE_TAKES_GIFTS = 8,
    PZ_ZONE_IS_COLLECTOR = 16,
    PZ_ZONE_PASSES_ON = 32, /* the calls inside its own inherit their labels; see labels.h */
};

struct pz_given {
    uint64_t id; /* they are sorted by this */
    int64_t number;
};

struct pz_subject {
    int kind;
    const uint8_t *roles; /* by zone; the last is that of all further zones */
    size_t role_count;

    uint32_t key;
    int has_gifts;
    int gifts_win_if_unfinished;

    /* These count the words of a row. A call has no value if the second is set, and not 0 in it. */
    size_t field, lost_field;

    const struct pz_given *given;
    size_t given_count;
};

static inline uint8_t pz_roles_of(const struct pz_subject *subject, uint32_t zone)
{
    return subject->roles[pz_min(zone, subject->role_count - 1)];
}

/* What a call is given by the one above it, and passes on. labels.c explains it. */
struct pz_heritage {
    uint64_t link;
    uint32_t top_level;
    uint8_t label, tree;
    bool is_settled;
};

/* A call that has begun. It is the `notes` of replay's own. */
struct pz_tracked {
    uint64_t id, start_ns;
    uint64_t above; /* its parent, or else its spawner, or else 0 */
    uint32_t zone;
    uint8_t roles;

    struct pz_own_value value;
    enum pz_value_type recorded_type; /* which may be PZ_UINT where the value's is not */
    int rank;                         /* of what the value came from */
    struct pz_vector text;
    struct pz_tracked *next_free;

    /* These are for the sinks that build on this one. */
    uint64_t carried_calls, carried_ns;
    struct pz_heritage heritage;
};

/* Where a call begins. All but `call` are NULL for one of a snapshot, and that too for its rows. */
struct pz_beginning {
    struct pz_replayed_call *call;
    const struct pz_replayed_thread *thread;
    const struct pz_replayed_call *parent;
};

/* How a call ended. `call` and `result` are NULL for a snapshot's row. */
struct pz_ending {
    const struct pz_replayed_call *call;
    const struct pz_call_result *result;
    const struct pz_row_record *row; /* may be NULL, unless the tracker `makes_rows` */
    uint64_t duration_ns, self_ns;   /* 0 where they are not known */
    bool is_finished;
};

/* Who has set a key. */
enum { PZ_KEY_OF_USER = 1, PZ_KEY_OF_COLLECTOR = 2, PZ_KEY_OF_GIFT = 4 };

struct pz_tracker {
    struct pz_sink sink, gift_sink;
    const struct pz_catalog *catalog;
    struct pz_subject subject;

    /* These are for the sink that builds on this one to fill in. `begin` may be NULL. */
    bool (*begin)(struct pz_tracker *, struct pz_tracked *, const struct pz_beginning *);
    bool (*end)(struct pz_tracker *, struct pz_tracked *, const struct pz_ending *);
    bool makes_rows, lists_keys;

    struct pz_vector keys; /* if it lists them: a byte of PZ_KEY_OF_ flags for each string */

    struct pz_call_map gifts; /* by spawner, one more than the offset of its latest in the spill */
    struct pz_vector gift_words;
    struct pz_vector all_tracked; /* pointers */
    struct pz_tracked *first_free;
    struct {
        struct pz_row_record record;
        int64_t events[PZ_MAX_EVENTS];
    } row;
};

void pz_tracker_init(struct pz_tracker *tracker, const struct pz_catalog *catalog,
                     struct pz_subject subject, struct pz_spill *spill);
void pz_tracker_free(struct pz_tracker *tracker);

/* The call that is above this one, if that is surely still open. */
static inline struct pz_tracked *pz_open_parent(const struct pz_tracked *tracked,
                                                const struct pz_ending *ending)
{
    const struct pz_replayed_call *enclosing = ending->call ? ending->call->enclosing : NULL;
    if (!enclosing || enclosing->state.flags & (PZ_CALL_HIDDEN | PZ_CALL_ENDED))
        return NULL;
    return enclosing->state.id == tracked->above ? enclosing->notes : NULL;
}

/* The calls that a reading is about. */
struct pz_call_scope {
    const struct pz_ids *ids; /* NULL for all */
    uint64_t from_ns;         /* before which they did not begin */
};

static inline bool pz_is_in_scope(struct pz_call_scope scope, const struct pz_tracked *tracked)
{
    return tracked->start_ns >= scope.from_ns &&
           (!scope.ids || pz_ids_contain(scope.ids, tracked->id));
}

#endif
