/* The default counters where perf events are refused, as they are in most containers.
 *
 * No ring then shows that a fault or a switch has happened. The thread has to poll getrusage, which
 * costs as much as several zones, and so it polls only where there may be something to find:
 *
 * - An interval between two probes that is shorter than the quickest fault holds no fault and no
 *   switch. The fast path takes care of those.
 * - A long interval or a long call ends with a poll, which is a small share of it. So does an
 *   interval in which the thread was preempted, if its rseq area shows that.
 * - The intervals in between are polled for as long as the thread's budget lasts. It is earned with
 *   time, so only a thread that makes short calls without a pause runs out.
 *
 * Without budget, the thread goes through an *unpolled span*, from a PZ_UNPOLLED to a PZ_POLLED.
 * That ends with the next poll, after 0.1 to 1 ms:
 *
 *     poll   UNPOLLED                            POLLED
 *      |---------|-----|-----|-----|-----|-----|-----|
 *                      [ call ]    [ call ]    [ call ...
 *
 * If the poll finds nothing, every call in the span is known to have had nothing. Otherwise the
 * calls that begin or end in it lack that counter, and those that are open throughout get it all.
 */
#ifndef PZ_RECORD_POLLING_H
#define PZ_RECORD_POLLING_H

#include "record/base/thread.h"

/* Sets the thread up, once its counters and its event reader are open. */
void pz_polling_open(struct pz_thread *thread);

/* Whether the thread's faults and switches come from getrusage. */
static inline bool pz_is_polling(const struct pz_thread *thread)
{
    return thread->fast.counters.sources[PZ_PAGE_FAULTS] == PZ_SOURCE_RUSAGE;
}

/* Returns whether a probe at `now_ns` can do without a poll, and so without the slow path.
 * `ending` is the call that the probe leaves, or NULL if it enters one. */
bool pz_polling_skips(struct pz_thread *thread, int64_t now_ns, const struct pz_open_call *ending);

/* Reads the counters, keeps the recorder's own faults out of them, and ends any unpolled
 * span. */
struct pz_reading pz_poll(struct pz_thread *thread, int64_t now_ns);

/* Ends any unpolled span, as the thread leaves the recording. */
void pz_polling_finish(struct pz_thread *thread);

/* A long call is exact only if no span is open as it begins. These two see to that, by expecting
 * a zone's next call to be long if its last one was. */
void pz_polling_note_end(struct pz_thread *thread, int64_t now_ns);

static inline uint64_t pz_zone_bit(uint32_t zone) { return UINT64_C(1) << zone % 64; }

static inline void pz_polling_note_begin(struct pz_thread *thread, uint32_t zone)
{
    if (thread->polling.long_zones & pz_zone_bit(zone)) {
        thread->polling.long_zones &= ~pz_zone_bit(zone);
        thread->polling.due_ns = 0;
    }
}

#endif
