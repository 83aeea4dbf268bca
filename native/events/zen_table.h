/* The events of AMD's Zen cores, as one text, so that loading the library relocates nothing. */
#ifndef PZ_ZEN_TABLE_H
#define PZ_ZEN_TABLE_H

extern const char pz_zen_table[];

#endif
