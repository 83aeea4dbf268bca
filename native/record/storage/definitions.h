/* Writes definitions: the names, events, properties and warnings of a file. They have blocks of
 * their own, which are never reused. Every function needs the lock. */
#ifndef PZ_RECORD_DEFINITIONS_H
#define PZ_RECORD_DEFINITIONS_H

#include "record/base/block_buffer.h"
#include "record/private.h"

/* Starts the definitions in block 0, after the file's header. */
void pz_definitions_open(struct pz_block_buffer first_block);

/* Writes one definition. It does nothing, and returns false, if no file is open or the file is
 * full. `fields` may be NULL. */
bool pz_define(enum pz_kind kind, uint32_t id, const uint32_t fields[4], struct pz_text text);

/* Stores a definition's record in zeroed memory. This one does not need the lock. */
void pz_put_definition(uint64_t *at, enum pz_kind kind, uint32_t id, const uint32_t fields[4],
                       struct pz_text text);

/* Brings a buffered file up to date. Call it before flushing records that need the names. */
void pz_definitions_flush(void);

/* Reads the block of definitions with that place among them, from 0. The first has the file's
 * header. Returns false if there is none, or it cannot be read. */
bool pz_definitions_read(uint64_t *words, uint64_t place);

/* Lets go of the block that is being written, without flushing it. */
void pz_definitions_release(void);

#endif
