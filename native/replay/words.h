/* Reads and builds runs of records in memory. The records may come from a damaged file, so their
 * sizes are checked here before their contents are read. */
#ifndef PZ_WORDS_H
#define PZ_WORDS_H

#include <stdbool.h>

#include "format/format.h"
#include "support/vector.h"

/* A cursor over a run of records. */
struct pz_records {
    const uint64_t *at, *end;
    uint64_t id; /* the id that a call would have if it began at `at` */
};

static inline struct pz_records pz_records_in(const struct pz_vector *words)
{
    const uint64_t *at = words->items;
    return (struct pz_records){at, at ? at + words->count : at, 0};
}

static inline void pz_records_skip(struct pz_records *records, size_t words)
{
    records->at += words;
    records->id += words;
}

/* The size in words of the next record, or 0 if no whole one is left. */
static inline size_t pz_records_peek(const struct pz_records *records)
{
    size_t room = (size_t)(records->end - records->at);
    size_t words = room && *records->at ? pz_words_of(*records->at) : 0;
    return words <= room ? words : 0;
}

/* Points `record` at the next record and moves past it. Returns false if no whole one is left. */
static inline bool pz_records_next(struct pz_records *records, const uint64_t **record)
{
    size_t words = pz_records_peek(records);
    *record = words ? records->at : NULL;
    if (words)
        pz_records_skip(records, words);
    return words != 0;
}

/* A record's payload, or NULL if it has fewer than `bytes`. */
static inline const void *pz_payload(const uint64_t *record, size_t bytes)
{
    return (pz_words_of(*record) - 1) * 8 >= bytes ? record + 1 : NULL;
}

/* The id in a long record's arg: a zone, the key of a value, or what a definition defines. */
static inline uint32_t pz_id_in(const uint64_t *record) { return pz_arg_of(*record) & PZ_MAX_ID; }

/* A *value* is a tag, a count or an attribute. */
static inline bool pz_is_value_kind(unsigned kind) { return kind >= PZ_TAG && kind <= PZ_ATTR; }

static inline uint8_t pz_value_type_in(const uint64_t *record)
{
    return (uint8_t)(pz_arg_of(*record) >> PZ_VALUE_TYPE_SHIFT);
}

/* Whether a value has a known type, and its number or text lies inside the record. */
static inline bool pz_is_valid_value(const uint64_t *record)
{
    unsigned type = pz_value_type_in(record);
    return pz_payload(record, 8) && type <= PZ_TEXT &&
           (type != PZ_TEXT || record[1] <= (pz_words_of(*record) - 2) * 8);
}

/* Whether a PZ_TASK's name and path lie inside the record. */
static inline bool pz_is_valid_task(const uint64_t *record)
{
    const struct pz_task_record *task = pz_payload(record, sizeof *task);
    if (!task || task->path_length > PZ_MAX_PATH_LENGTH)
        return false;
    size_t name_bytes = pz_words_for(task->name_bytes) * 8;
    return pz_payload(record, sizeof *task + name_bytes + task->path_length * sizeof(uint32_t));
}

/* The payload of a valid PZ_TASK. */
static inline const struct pz_task_record *pz_task_in(const uint64_t *record)
{
    return (const void *)(record + 1);
}

/* One entry of a valid task's path, without the bits that mean nothing. */
static inline uint32_t pz_path_entry(const struct pz_task_record *task, size_t at)
{
    const char *path = (const char *)(task + 1) + pz_words_for(task->name_bytes) * 8;
    uint32_t entry;
    memcpy(&entry, path + at * sizeof entry, sizeof entry);
    return entry & (PZ_MAX_ID | PZ_PATH_SPAWNED);
}

/* The call that spawned the task that these records start with, or 0 if there is none. */
static inline uint64_t pz_spawner_in(struct pz_records records)
{
    bool is_task = pz_records_peek(&records) && pz_kind_of(*records.at) == PZ_TASK;
    return is_task && pz_is_valid_task(records.at) ? pz_task_in(records.at)->spawner : 0;
}

/* The payload of a PZ_LAUNCH, or NULL if the record is too short or of another kind. */
static inline const struct pz_launch_record *pz_launch_in(const uint64_t *record)
{
    bool is_launch = pz_kind_of(*record) == PZ_LAUNCH;
    return is_launch ? pz_payload(record, sizeof(struct pz_launch_record)) : NULL;
}

/* The same for a PZ_ALLOCATION. */
static inline const struct pz_allocation_record *pz_allocation_in(const uint64_t *record)
{
    bool is_sample = pz_kind_of(*record) == PZ_ALLOCATION;
    return is_sample ? pz_payload(record, sizeof(struct pz_allocation_record)) : NULL;
}

/* The same for a PZ_SNAPSHOT_ROW. The events that follow the row are not checked. */
static inline const struct pz_row_record *pz_row_in(const uint64_t *record)
{
    bool is_row = pz_kind_of(*record) == PZ_SNAPSHOT_ROW;
    return is_row ? pz_payload(record, sizeof(struct pz_row_record)) : NULL;
}

static inline bool pz_begins_checkpoint(const uint64_t *record)
{
    return pz_kind_of(*record) == PZ_SNAPSHOT && pz_arg_of(*record) & PZ_CHECKPOINT;
}

/* Removes `record` from a vector of words. `next` is where the record ends. */
static inline void pz_words_remove(struct pz_vector *words, const uint64_t *record,
                                   const uint64_t *next)
{
    const uint64_t *end = (const uint64_t *)words->items + words->count;
    words->count -= (size_t)(next - record);
    memmove((void *)(uintptr_t)record, next, (size_t)(end - next) * 8);
}

/* Appends `count` words. Returns false if memory runs out. */
static inline bool pz_words_add(struct pz_vector *words, const void *from, size_t count)
{
    if (!count)
        return true;
    uint64_t *to = pz_vector_extend(words, 8, count);
    if (!to)
        return false;
    memcpy(to, from, count * 8);
    return true;
}

/* Appends a long record, and returns its payload to be filled in, or NULL if memory runs out. */
static inline void *pz_words_begin(struct pz_vector *words, enum pz_kind kind, uint64_t arg,
                                   size_t bytes)
{
    size_t count = 1 + pz_words_for(bytes);
    uint64_t *record = pz_vector_extend(words, 8, count);
    if (!record)
        return NULL;
    record[count - 1] = 0; /* the padding */
    record[0] = pz_long(kind, count, arg);
    return record + 1;
}

#endif
