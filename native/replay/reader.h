/* One process's file, as verified blocks in the order they were written.
 *
 * The file may be finished, cut short, damaged anywhere, or still growing. It is read with pread
 * and never mapped, so nothing that happens to it can raise a signal.
 */
#ifndef PZ_READER_H
#define PZ_READER_H

#include "replay/replay.h"

enum pz_read_status {
    PZ_READ_OK,
    PZ_READ_FAILED,  /* see errno */
    PZ_READ_FOREIGN, /* it is not a recording */
    PZ_READ_NEWER,   /* its format is a later one */
    PZ_READ_BAD_HEADER,
};

/* One block of the file. `serial`, `ordinal` and `home` are as in its pz_block_header. */
struct pz_block_entry {
    uint64_t serial;   /* 0 marks an entry that is to be dropped */
    uint64_t ordinal;  /* 0 for a home block */
    uint64_t begin_ns; /* the time of its first chunk, unverified; 0 if that is not known */
    uint32_t block;    /* where it is in the file */
    uint32_t home;
    bool shared;         /* it may hold shared chunks, and so frames */
    uint64_t *live_copy; /* in memory, if a thread is still writing to the block */
};

/* A block that has been fetched from somewhere other than a file. */
struct pz_fetched {
    uint64_t *records; /* room for a block's */
    size_t words;
    bool is_intact;
};

/* Fills in a pz_fetched. It returns false, with errno set, on failure. Several threads may call it
 * at once. See assembly.h. */
struct pz_fetcher {
    bool (*fetch)(void *context, uint32_t block, struct pz_fetched *fetched);
    void *context;

    /* If set, these run at the start and the end of each thread that replay makes. */
    void *(*enter_thread)(void);
    void (*leave_thread)(void *entered);
};

struct pz_reader {
    struct pz_file_header header;
    struct pz_file_progress progress;
    bool closed;  /* its process finished the recording */
    bool live;    /* its process is still writing */
    bool damaged; /* something in it had to be left out */
    struct pz_catalog catalog;
    struct pz_vector snapshot; /* the words of the newest whole one; empty if there is none */

    int fd;
    struct pz_fetcher fetcher; /* in place of the file, if it is set */
    bool packed;
    struct pz_packed_index index; /* if it is packed */
    struct pz_vector entries;     /* a pz_block_entry for each event block, in order */
    uint64_t *buffer;             /* room for one block */
};

/* Call pz_reader_close whatever this returns. */
enum pz_read_status pz_reader_open(struct pz_reader *reader, const char *path);
void pz_reader_close(struct pz_reader *reader);

enum pz_read_status pz_reader_check_header(const struct pz_file_header *header);

static inline const struct pz_block_entry *pz_reader_entry(const struct pz_reader *reader,
                                                           size_t index)
{
    return &pz_vector_at(&reader->entries, struct pz_block_entry, index);
}

/* Reads an event block, which stays valid until the next read. `index` must be below entries.count.
 * Returns false, with errno set, if the file cannot be read. */
bool pz_reader_block(struct pz_reader *reader, size_t index, struct pz_block *block);

/* The same for any thread, with a buffer of its own. It sets `is_damaged` in place of the reader's
 * `damaged`. */
bool pz_reader_load(const struct pz_reader *reader, size_t index, uint64_t *buffer,
                    struct pz_block *block, bool *is_damaged);

/* Appends a pz_frame_record for the start of each frame, in order. Returns false, with errno set,
 * on failure. */
bool pz_reader_frames(struct pz_reader *reader, struct pz_vector *frames);

/* The same for one block. Its frames must follow the last of those in the vector. */
bool pz_reader_frames_in(struct pz_reader *reader, size_t index, struct pz_vector *frames);

/* The time from which the size limit has left every record. */
uint64_t pz_reader_whole_from_ns(const struct pz_reader *reader);

#endif
