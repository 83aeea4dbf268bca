/* Reading and building runs of records in memory. */
#ifndef PZ_WORDS_H
#define PZ_WORDS_H

#include <stdbool.h>

#include "format/format.h"
#include "support/vector.h"

struct pz_records {
    const uint64_t *at, *end;
    uint64_t id; /* that a call which began at `at` would have */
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

/* The size of the next record, or 0 if no whole one is left. */
static inline size_t pz_records_peek(const struct pz_records *records)
{
    size_t room = (size_t)(records->end - records->at);
    size_t words = room && *records->at ? pz_words_of(*records->at) : 0;
    return words <= room ? words : 0;
}

/* Moves past the next record and returns it, or NULL. */
static inline const uint64_t *pz_records_next(struct pz_records *records)
{
    const uint64_t *at = records->at;
    size_t words = pz_records_peek(records);
    if (words)
        pz_records_skip(records, words);
    return words ? at : NULL;
}

/* A record's payload, or NULL if it has fewer than `bytes`. */
static inline const void *pz_payload(const uint64_t *record, size_t bytes)
{
    return (pz_words_of(*record) - 1) * 8 >= bytes ? record + 1 : NULL;
}

static inline bool pz_is_valid_value(const uint64_t *record)
{
    unsigned type = pz_arg_of(*record) >> 24 & 0xff;
    return pz_payload(record, 8) && type <= PZ_TEXT &&
           (type != PZ_TEXT || record[1] <= (pz_words_of(*record) - 2) * 8);
}

static inline bool pz_is_valid_task(const uint64_t *record)
{
    const struct pz_task_record *task = pz_payload(record, sizeof *task);
    return task && task->name_bytes <= (pz_words_of(*record) - 1) * 8 - sizeof *task;
}

/* NULL if the record is anything else. */
static inline const struct pz_launch_record *pz_launch_in(const uint64_t *record)
{
    bool is_launch = pz_kind_of(*record) == PZ_LAUNCH;
    return is_launch ? pz_payload(record, sizeof(struct pz_launch_record)) : NULL;
}

/* False without memory. */
static inline bool pz_words_add(struct pz_vector *words, const void *from, size_t count)
{
    uint64_t *to = count ? pz_vector_extend(words, 8, count) : NULL;
    if (to)
        memcpy(to, from, count * 8);
    return to || !count;
}

/* Appends a long record and returns its payload, to be filled in; NULL without memory. */
static inline void *pz_words_begin(struct pz_vector *words, enum pz_kind kind, uint64_t arg,
                                   size_t bytes)
{
    size_t count = 1 + pz_words_for(bytes);
    uint64_t *record = pz_vector_extend(words, 8, count);
    if (!record)
        return NULL;
    record[count - 1] = 0;
    record[0] = pz_long(kind, count, arg);
    return record + 1;
}

#endif
