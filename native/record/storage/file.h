/* This process's file in the recording, as blocks. Every function but pz_file_count_drop needs the
 * lock. After the first failure to grow, the file takes no new blocks. */
#ifndef PZ_RECORD_FILE_H
#define PZ_RECORD_FILE_H

#include <stdbool.h>

#include "format/format.h"
#include "record/base/block_buffer.h"

/* Creates the file, in memory if there is no directory, and returns 0 or an errno. `first` is block
 * 0, with its header written. */
int pz_file_create(const char *directory, struct pz_block_buffer *first);

/* Marks the file complete. `first` needs no release. */
void pz_file_close(void);

/* Lets go of the parent's file in a forked child. */
void pz_file_abandon(void);

bool pz_file_is_open(void);
bool pz_file_is_buffered(void);

/* The errno that ended writing, or 0. */
int pz_file_failure(void);
const char *pz_file_path(void);

uint32_t pz_file_blocks(void);
void pz_file_count_definition(void);
void pz_file_set_copies(uint64_t copies);

/* In these two, `block` may be one past the last, and the file then grows. */
bool pz_file_write(const uint64_t *words, uint32_t block);
bool pz_file_map(struct pz_block_buffer *buffer, uint32_t block); /* zeroed, and faulted in */

bool pz_file_read(uint64_t *words, uint32_t block);

/* Brings the file up to date with a buffered area. */
void pz_file_flush(const struct pz_block_buffer *buffer);

void pz_block_buffer_release(struct pz_block_buffer *buffer);

void pz_file_count_drop(void);

#endif
