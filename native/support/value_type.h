/* The types that the value of a tag, count or attribute can have. Recordings store these numbers,
 * so they must never change. */
#ifndef PZ_VALUE_TYPE_H
#define PZ_VALUE_TYPE_H

enum pz_value_type { PZ_NONE, PZ_BOOL, PZ_INT, PZ_UINT, PZ_FLOAT, PZ_TEXT };

#endif
