/* Works out each call's own value of a subject. A false result is a failure, as in spill.h. */

#include "slices/tracker.h"

#include <stddef.h>

/* Where a value came from. A higher rank hides a lower one. */
enum { NO_RANK, OF_ATTRIBUTE, OF_GIFT, OF_TAG, OF_WINNING_GIFT, OF_COUNT };

/* In the spill, each gift's record follows one of these. */
struct gift {
    uint64_t earlier; /* as in the map of gifts */
    uint64_t words;
};

static bool note_key(struct pz_tracker *tracker, const uint64_t *record, uint8_t flag)
{
    struct pz_vector *keys = &tracker->keys;
    size_t key = pz_id_in(record);
    if (pz_unlikely(key >= keys->count)) {
        size_t extra = key + 1 - keys->count;
        void *added = pz_vector_extend(keys, 1, extra);
        if (!added)
            return false;
        memset(added, 0, extra);
    }
    pz_vector_at(keys, uint8_t, key) |= flag;
    return true;
}

static struct pz_own_value value_in(const uint64_t *record)
{
    struct pz_own_value value = {.type = pz_value_type_in(record), .bits = record[1]};
    if (value.type == PZ_UINT && value.bits <= INT64_MAX)
        value.type = PZ_INT;
    else if (value.type == PZ_BOOL)
        value.bits = value.bits != 0;
    return value;
}

/* Counts are summed as exact integers, unless one is not, or the sum outgrows them. */
static void add_count(struct pz_tracked *tracked, struct pz_own_value term)
{
    if (!pz_is_number(term))
        return;
    struct pz_own_value *sum = &tracked->value;
    if (tracked->rank != OF_COUNT)
        *sum = (struct pz_own_value){.type = PZ_INT};
    int64_t whole;
    if (sum->type == PZ_INT && term.type == PZ_INT &&
        !__builtin_add_overflow((int64_t)sum->bits, (int64_t)term.bits, &whole))
        sum->bits = (uint64_t)whole;
    else
        *sum = pz_of_double(pz_as_double(*sum) + pz_as_double(term));
    tracked->recorded_type = sum->type;
    tracked->rank = OF_COUNT;
}

static bool set_value(struct pz_tracked *tracked, const uint64_t *record, int rank)
{
    tracked->value = value_in(record);
    tracked->recorded_type = pz_value_type_in(record);
    tracked->rank = rank;
    if (tracked->value.type != PZ_TEXT)
        return true;
    size_t size = tracked->value.bits, words = pz_words_for(size);
    tracked->text.count = 0;
    uint64_t *text = pz_vector_extend(&tracked->text, sizeof *text, words);
    if (!text)
        return false;
    for (size_t at = 0; at < words; at++)
        text[at] = record[2 + at];
    if (size % 8)
        text[words - 1] &= (UINT64_C(1) << size % 8 * 8) - 1;
    tracked->value.size = (uint32_t)size;
    tracked->value.text = text;
    return true;
}

static bool is_of_subject(const struct pz_tracker *tracker, const uint64_t *record)
{
    return tracker->subject.kind == PZ_OF_TAG && pz_id_in(record) == tracker->subject.key;
}

/* Takes a valid value. `rank` is what it has unless it is a count. */
static bool take(struct pz_tracker *tracker, struct pz_tracked *tracked, const uint64_t *record,
                 int rank)
{
    if (pz_value_type_in(record) == PZ_NONE || !(tracked->roles & PZ_ZONE_HAS_VALUES))
        return true;
    bool is_count = pz_kind_of(*record) == PZ_COUNT;
    bool is_tag = !is_count && rank != OF_ATTRIBUTE;
    if (tracker->lists_keys) {
        bool is_collectors = is_tag && tracked->roles & PZ_ZONE_IS_COLLECTOR;
        if (!note_key(tracker, record, is_collectors ? PZ_KEY_OF_COLLECTOR : PZ_KEY_OF_USER))
            return false;
    }
    if (!is_of_subject(tracker, record) ||
        !(tracked->roles & (is_tag ? PZ_ZONE_HAS_TAGS : PZ_ZONE_HAS_OTHERS)))
        return true;
    if (is_count) {
        add_count(tracked, value_in(record));
        return true;
    }
    return rank < tracked->rank || set_value(tracked, record, rank);
}

static bool take_all(struct pz_tracker *tracker, struct pz_tracked *tracked,
                     struct pz_records records, int rank)
{
    const uint64_t *record;
    while (pz_records_next(&records, &record))
        if (pz_is_value_kind(pz_kind_of(*record)) && pz_is_valid_value(record) &&
            !take(tracker, tracked, record, rank))
            return false;
    return true;
}

/* Gifts are listed from the latest back, so the first tag among them is the one that counts. */
static bool take_gifts(struct pz_tracker *tracker, struct pz_tracked *tracked, bool is_finished)
{
    int rank = tracker->subject.gifts_win_if_unfinished && !is_finished ? OF_WINNING_GIFT : OF_GIFT;
    struct pz_spill *spill = tracker->gifts.spill;
    struct gift gift = {.earlier = pz_call_map_get(&tracker->gifts, tracked->id)};
    while (gift.earlier) {
        uint64_t offset = gift.earlier - 1;
        if (!pz_spill_read(spill, offset, &gift, sizeof gift))
            return false;
        tracker->gift_words.count = 0;
        uint64_t *record = pz_vector_extend(&tracker->gift_words, 8, gift.words);
        if (!record || !pz_spill_read(spill, offset + sizeof gift, record, gift.words * 8))
            return false;
        if (tracked->rank != rank || pz_kind_of(*record) == PZ_COUNT)
            if (!take(tracker, tracked, record, rank))
                return false;
    }
    return !tracker->gifts.has_failed;
}

static bool keep_gift(struct pz_sink *sink, uint64_t spawner, const uint64_t *record)
{
    struct pz_tracker *tracker = (void *)((char *)sink - offsetof(struct pz_tracker, gift_sink));
    if (!is_of_subject(tracker, record))
        return true;
    struct pz_spill *spill = tracker->gifts.spill;
    struct gift gift = {pz_call_map_get(&tracker->gifts, spawner), pz_words_of(*record)};
    uint64_t offset;
    if (!pz_spill_reserve(spill, sizeof gift + gift.words * 8, &offset) ||
        !pz_spill_write(spill, offset, &gift, sizeof gift) ||
        !pz_spill_write(spill, offset + sizeof gift, record, gift.words * 8))
        return false;
    pz_call_map_set(&tracker->gifts, spawner, offset + 1);
    return !tracker->gifts.has_failed;
}

static bool note_gift(struct pz_sink *sink, uint64_t spawner, const uint64_t *record)
{
    (void)spawner;
    struct pz_tracker *tracker = (struct pz_tracker *)sink;
    return !tracker->lists_keys || note_key(tracker, record, PZ_KEY_OF_GIFT);
}

static int compare_given(const void *left, const void *right)
{
    const struct pz_given *a = left, *b = right;
    return pz_compare_numbers(a->id, b->id);
}

/* A call's field, or the number that was given for it. One that is negative is not known. */
static int64_t number_of(const struct pz_tracker *tracker, const struct pz_row_record *row)
{
    const struct pz_subject *subject = &tracker->subject;
    if (subject->kind == PZ_OF_GIVEN) {
        struct pz_given wanted = {.id = (uint64_t)row->call_id};
        const struct pz_given *found =
            bsearch(&wanted, subject->given, subject->given_count, sizeof wanted, compare_given);
        return found ? found->number : -1;
    }
    const int64_t *words = (const int64_t *)row;
    size_t count = pz_row_bytes(tracker->catalog) / sizeof *words;
    if (subject->field >= count || subject->lost_field >= count)
        return -1;
    return subject->lost_field && words[subject->lost_field] > 0 ? -1 : words[subject->field];
}

static PZ_NOINLINE bool add_free(struct pz_tracker *tracker)
{
    struct pz_tracked *tracked = calloc(1, sizeof *tracked);
    if (!tracked || !pz_vector_push_pointer(&tracker->all_tracked, tracked)) {
        free(tracked);
        return false;
    }
    tracker->first_free = tracked;
    return true;
}

/* Returns NULL if memory runs out. */
PZ_INLINE struct pz_tracked *track(struct pz_tracker *tracker, uint64_t id, uint32_t zone,
                                   uint64_t start_ns, uint64_t above)
{
    if (pz_unlikely(!tracker->first_free) && !add_free(tracker))
        return NULL;
    struct pz_tracked *tracked = tracker->first_free;
    tracker->first_free = tracked->next_free;
    tracked->id = id;
    tracked->start_ns = start_ns;
    tracked->above = above;
    tracked->zone = zone;
    tracked->roles = pz_roles_of(&tracker->subject, zone);
    tracked->value.type = PZ_NONE;
    tracked->rank = NO_RANK;
    tracked->carried_calls = tracked->carried_ns = 0;
    return tracked;
}

PZ_INLINE bool finish(struct pz_tracker *tracker, struct pz_tracked *tracked,
                      const struct pz_ending *ending)
{
    bool ok = true;
    if (tracker->subject.kind > PZ_OF_TAG) {
        int64_t number = tracked->roles & PZ_ZONE_HAS_VALUES ? number_of(tracker, ending->row) : -1;
        tracked->value =
            (struct pz_own_value){.type = number < 0 ? PZ_NONE : PZ_INT, .bits = (uint64_t)number};
    } else if (tracker->subject.has_gifts && tracked->roles & PZ_ZONE_TAKES_GIFTS) {
        ok = take_gifts(tracker, tracked, ending->is_finished);
    }
    ok = ok && tracker->end(tracker, tracked, ending);
    tracked->next_free = tracker->first_free;
    tracker->first_free = tracked;
    return ok;
}

static bool begin(struct pz_sink *sink, struct pz_replayed_thread *thread,
                  struct pz_replayed_call *call, const struct pz_replayed_call *parent)
{
    struct pz_tracker *tracker = (struct pz_tracker *)sink;
    uint64_t above = parent ? parent->state.id : pz_spawner_of(thread);
    struct pz_tracked *tracked =
        track(tracker, call->state.id, call->state.zone, call->state.start_ns, above);
    call->notes = tracked;
    if (!tracked)
        return false;
    if (thread->attributes.count &&
        !take_all(tracker, tracked, pz_records_in(&thread->attributes), OF_ATTRIBUTE))
        return false;
    struct pz_beginning beginning = {call, thread, parent};
    return !tracker->begin || tracker->begin(tracker, tracked, &beginning);
}

static bool annotate(struct pz_sink *sink, struct pz_replayed_call *call, const uint64_t *record)
{
    if (!pz_is_value_kind(pz_kind_of(*record)))
        return true;
    return take((struct pz_tracker *)sink, call->notes, record, OF_TAG);
}

static bool end(struct pz_sink *sink, struct pz_replayed_thread *thread,
                const struct pz_replayed_call *call, const struct pz_call_result *result)
{
    struct pz_tracker *tracker = (struct pz_tracker *)sink;
    struct pz_ending ending = {.call = call, .result = result};
    if (pz_likely(result->status != PZ_UNFINISHED)) {
        ending.is_finished = true;
        ending.duration_ns = result->duration_ns;
        ending.self_ns = call->state.flags & PZ_CALL_BROKEN ? 0 : result->self_ns;
    }
    if (tracker->makes_rows) {
        ending.row = &tracker->row.record;
        pz_row_begin(&tracker->row.record, tracker->catalog, &call->state);
        if (ending.is_finished)
            pz_row_end(&tracker->row.record, tracker->catalog, thread, &call->state, result);
    }
    return finish(tracker, call->notes, &ending);
}

/* A call of a snapshot lists its attributes before the tags that may hide them. */
static bool begin_restored(struct pz_tracker *tracker, struct pz_tracked *tracked,
                           struct pz_replayed_call *call, struct pz_records values)
{
    if (!tracked || !take_all(tracker, tracked, values, OF_TAG))
        return false;
    return !tracker->begin ||
           tracker->begin(tracker, tracked, &(struct pz_beginning){.call = call});
}

static bool restore(struct pz_sink *sink, const uint64_t *record, struct pz_records values)
{
    struct pz_tracker *tracker = (struct pz_tracker *)sink;
    const struct pz_row_record *row = pz_payload(record, pz_row_bytes(tracker->catalog));
    if (pz_kind_of(*record) != PZ_SNAPSHOT_ROW || !row)
        return true;
    uint64_t above = row->parent_id > 0 ? (uint64_t)row->parent_id : pz_spawner_in(values);
    struct pz_tracked *tracked =
        track(tracker, (uint64_t)row->call_id, (uint32_t)row->zone, (uint64_t)row->start_ns, above);
    struct pz_ending ending = {.row = row,
                               .duration_ns = (uint64_t)pz_max(row->duration_ns, 0),
                               .self_ns = (uint64_t)pz_max(row->self_ns, 0),
                               .is_finished = row->duration_ns >= 0};
    return begin_restored(tracker, tracked, NULL, values) && finish(tracker, tracked, &ending);
}

static bool restore_open_call(struct pz_sink *sink, struct pz_replayed_call *call, uint64_t node,
                              struct pz_records values)
{
    (void)node;
    struct pz_tracker *tracker = (struct pz_tracker *)sink;
    const struct pz_call_state *state = &call->state;
    uint64_t above = state->parent_id ? state->parent_id : pz_spawner_in(values);
    call->notes = track(tracker, state->id, state->zone, state->start_ns, above);
    if (begin_restored(tracker, call->notes, call, values))
        return true;
    call->state.flags |= PZ_CALL_HIDDEN;
    return false;
}

static bool ignore_end(struct pz_sink *sink, struct pz_replayed_thread *thread,
                       const struct pz_replayed_call *call, const struct pz_call_result *result)
{
    (void)sink, (void)thread, (void)call, (void)result;
    return true;
}

void pz_tracker_init(struct pz_tracker *tracker, const struct pz_catalog *catalog,
                     struct pz_subject subject, struct pz_spill *spill)
{
    *tracker = (struct pz_tracker){
        .sink = {.begin = begin,
                 .end = end,
                 .annotate = annotate,
                 .annotate_spawner = note_gift,
                 .restore = restore,
                 .restore_open_call = restore_open_call},
        .gift_sink = {.begin = pz_sink_ignore_begin,
                      .end = ignore_end,
                      .annotate_spawner = keep_gift},
        .catalog = catalog,
        .subject = subject,
        .makes_rows = subject.kind > PZ_OF_TAG,
        .gifts = {.spill = spill},
    };
}

void pz_tracker_free(struct pz_tracker *tracker)
{
    for (size_t at = 0; at < tracker->all_tracked.count; at++) {
        struct pz_tracked *tracked = pz_vector_at(&tracker->all_tracked, struct pz_tracked *, at);
        pz_vector_free(&tracked->text);
        free(tracked);
    }
    pz_vector_free(&tracker->all_tracked);
    pz_vector_free(&tracker->gift_words);
    pz_vector_free(&tracker->keys);
    pz_call_map_free(&tracker->gifts);
}
