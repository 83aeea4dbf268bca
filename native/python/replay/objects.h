/* Replay's results as Python objects. src/perfzone/_replay.pyi names their fields. */
#ifndef PZ_OBJECTS_H
#define PZ_OBJECTS_H

#include <Python.h>

#include "replay/focus.h"
#include "replay/pace.h"
#include "replay/reader.h"
#include "replay/routes.h"
#include "replay/summary.h"
#include "replay/table.h"

/* A read-only buffer that owns a vector's memory, so that Python can use that without a copy. */
extern PyTypeObject pz_buffer_type;

/* Makes a list whose items are convert(from, 0), convert(from, 1) and so on. */
PyObject *pz_list_of(size_t count, PyObject *(*convert)(const void *, size_t), const void *from);

/* Converts an item of an array of uint64_t. */
PyObject *pz_word_at(const void *words, size_t at);

PyObject *pz_process_object(const struct pz_reader *reader, const struct pz_replay *replay);
PyObject *pz_summary_object(const struct pz_summary *summary);
PyObject *pz_durations_object(const struct pz_durations *durations);
PyObject *pz_routes_object(const struct pz_routes *routes);

/* Returns the nodes, the frames, which are moved out of the sink, and the time in each frame. */
PyObject *pz_pace_object(struct pz_pace *pace);

/* Packs a set, and frees it. */
PyObject *pz_ids_object(struct pz_ids *ids);

/* Returns a RawTable, whose arrays are moved out of the sink. */
PyObject *pz_table_object(struct pz_table *table);

/* Returns the nodes, and the overlaps and thread times, which are moved out of the sink. */
PyObject *pz_focus_object(struct pz_focus *focus);

#endif
