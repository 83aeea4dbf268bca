/* perfzone._meters.Meter: counts between a start and a stop, with no recording. */
#ifndef PZ_PY_METER_H
#define PZ_PY_METER_H

#include <Python.h>

extern PyTypeObject pz_meter_type;

#endif
