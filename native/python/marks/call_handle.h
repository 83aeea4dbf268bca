/* A handle on an open call that is not a `with` block, such as a request or a span. Its end may
 * come from other code than its begin, and from another task or thread.
 *
 * The call is on its thread's stack like any other, so calls that begin meanwhile are inside it.
 * One that is freed without having ended counts as cancelled, as an abandoned generator does.
 */
#ifndef PZ_CALL_HANDLE_H
#define PZ_CALL_HANDLE_H

#include "python/marks/zone.h"

typedef struct pz_call_handle pz_call_handle; /* It is a Python object. */

/* Returns a new reference, or NULL with an exception. */
pz_call_handle *pz_call_handle_begin(pz_zone_object *zone);

/* Tags the call, at once if it is this thread's innermost and otherwise as it ends. This takes over
 * the reference that `tag` holds. */
void pz_call_handle_tag(pz_call_handle *handle, struct pz_held_value tag);

/* `exception_type` is None if the call succeeded, and otherwise as for pz_zone_fail(). Only the
 * first end counts. A call that is ended from another thread than its own has no counters, and
 * lacks any tags that were still to be written. */
void pz_call_handle_end(pz_call_handle *handle, PyObject *exception_type);

bool pz_call_handle_is_innermost(const pz_call_handle *handle);

/* Whether the running code is sure to end the call with all its tags. Where the steps of tasks are
 * not seen, as under Trio, one task cannot reach another's calls. */
bool pz_call_handle_is_within_reach(const pz_call_handle *handle);

/* A call that is set aside stays open, but is off the stack, so later calls are not inside it. Any
 * thread may then end it with its tags. Only the innermost call can be set aside, and only its own
 * task can bring it back; these two return whether they did so. */
bool pz_call_handle_set_aside(pz_call_handle *handle);
bool pz_call_handle_bring_back(pz_call_handle *handle);
bool pz_call_handle_is_aside(const pz_call_handle *handle);

bool pz_call_handle_has_ended(const pz_call_handle *handle);

bool pz_is_call_handle(PyObject *object);

/* Adds the type CallHandle, and begin(zone, /, **tags). Returns false with an exception. */
bool pz_add_call_handles(PyObject *module);

#endif
