/* Lets the summary sink be replayed in parts. */
#ifndef PZ_SUMMARY_PARTS_H
#define PZ_SUMMARY_PARTS_H

#include "replay/part.h"

/* This is for a sink whose `begin` and `end` are the summary's own. */
extern const struct pz_splitting pz_summary_splitting;

#endif
