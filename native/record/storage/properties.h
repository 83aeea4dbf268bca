/* Writes the `key=value` properties by which a file describes its process. Both functions need the
 * lock. */
#ifndef PZ_RECORD_PROPERTIES_H
#define PZ_RECORD_PROPERTIES_H

#include "record/base/settings.h"

/* A value that is too long is cut short. */
void pz_define_property(const char *key, struct pz_text value);

/* Writes those that every file starts with: the machine, the run, the options and the command. */
void pz_define_process(const struct pz_settings *settings);

#endif
