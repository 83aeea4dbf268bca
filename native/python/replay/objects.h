/* Replay's results as Python objects. src/perfzone/_replay.pyi names their fields. */
#ifndef PZ_OBJECTS_H
#define PZ_OBJECTS_H

#include <Python.h>

#include "replay/focus.h"
#include "replay/pace.h"
#include "replay/reader.h"
#include "replay/summary.h"
#include "replay/table.h"

extern PyTypeObject pz_buffer_type;

PyObject *pz_process_object(const struct pz_reader *reader, const struct pz_replay *replay);
PyObject *pz_pace_object(struct pz_pace *pace);
PyObject *pz_summary_object(const struct pz_summary *summary);

/* Takes the table's arrays over. */
PyObject *pz_table_object(struct pz_table *table);

/* Its nodes, their items, and its overlaps, which are moved out of it. */
PyObject *pz_focus_object(struct pz_focus *focus);

#endif
