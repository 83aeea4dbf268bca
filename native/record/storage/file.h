/* This process's file in the recording, as a row of blocks. After the first failure to write, the
 * file takes no new blocks. Every function but pz_file_count_drop needs the lock.
 *
 * A file is either mapped or buffered. A store to a mapped block is in the file at once, so a
 * killed process loses nothing. Where a mapping is not safe, blocks are private memory that is
 * flushed.
 */
#ifndef PZ_RECORD_FILE_H
#define PZ_RECORD_FILE_H

#include <stdbool.h>

#include "format/format.h"
#include "record/base/block_buffer.h"

/* Creates the file, in memory if `directory` is NULL, and returns 0 or an errno. `first_block`
 * becomes block 0, with the file's header written. It must never be released. `dropbox_fd` is
 * AT_FDCWD, unless the directory is a drop box, which only that descriptor may reach. */
int pz_file_create(const char *directory, int dropbox_fd, struct pz_block_buffer *first_block);

/* Marks the file complete, and closes it. */
void pz_file_close(void);

/* Closes the file without writing to it, as a forked child must do with its parent's. */
void pz_file_abandon(void);

bool pz_file_is_open(void);
bool pz_file_is_buffered(void);
bool pz_file_is_in_memory(void);

/* Tells the open file from those that this process had before. */
uint64_t pz_file_serial(void);

/* These two still describe the file once it is closed. */
const char *pz_file_path(void);
const char *pz_file_name(void);

/* The errno that ended writing, or 0. */
int pz_file_failure(void);

/* Whether the open file has lost its last name, and so all that is in it. */
bool pz_file_is_removed(void);

/* How many blocks the file has. */
uint32_t pz_file_blocks(void);

/* The counts in the file's header. */
struct pz_file_progress pz_file_progress(void);

/* These three keep the counts in the file's header, which a reader may look at at any time. */
void pz_file_count_definition(void);
void pz_file_set_copies(uint64_t copies);
void pz_file_count_drop(void);

/* Writes a whole block. `block` may be one past the last, and the file then grows. */
bool pz_file_write(const uint64_t *words, uint32_t block);

/* Writes a block of zeros in the same way, and makes a buffer for it, with its pages faulted in. */
bool pz_file_map(struct pz_block_buffer *buffer, uint32_t block);

bool pz_file_read(uint64_t *words, uint32_t block);

/* Writes the buffer to its block if the file is buffered. A mapped file needs nothing. */
void pz_file_flush(const struct pz_block_buffer *buffer);

/* Frees the buffer's memory, if it has any, without flushing it. */
void pz_block_buffer_release(struct pz_block_buffer *buffer);

#endif
