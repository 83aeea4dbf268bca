/* Writes the names, events and warnings that event records refer to. Lock held throughout. */
#ifndef PZ_RECORD_DEFINITIONS_H
#define PZ_RECORD_DEFINITIONS_H

#include "record/base/block_buffer.h"
#include "record/private.h"

void pz_definitions_open(struct pz_block_buffer first);

/* Does nothing, and returns false, if no file is open or it is full. `fields` may be NULL. */
bool pz_define(enum pz_kind kind, uint32_t id, const uint32_t fields[4], struct pz_text text);

/* Brings a buffered file up to date. Call it before flushing records that need the names. */
void pz_definitions_flush(void);

void pz_definitions_release(void);

#endif
