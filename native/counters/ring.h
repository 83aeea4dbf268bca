/* Page faults and context switches, counted without a system call.
 *
 * The kernel appends a fixed-size record to a perf ring for each one. Mapped read-only, a ring
 * overwrites itself and its head only grows, so the head is the count. Both rings open
 * unprivileged at perf_event_paranoid 2, where the plain context-switch event always reads 0.
 */
#ifndef PZ_RING_H
#define PZ_RING_H

#include <stdbool.h>
#include <stdint.h>

enum pz_ring_kind { PZ_RING_FAULTS, PZ_RING_SWITCHES, PZ_RING_KINDS };

/* The bytes by which the head moves for each fault or switch. A fault writes one sample header. A
 * switch writes a record on leaving the CPU and one on coming back, each with its time. */
static inline uint64_t pz_ring_stride(enum pz_ring_kind kind)
{
    return kind == PZ_RING_FAULTS ? 8 : 32;
}

/* Opens a ring on the calling thread and returns its head, or NULL with errno set. A ring holds
 * no descriptor. */
const uint64_t *pz_ring_open(enum pz_ring_kind kind);

/* Causes one fault and one switch, and says whether both heads moved as they should. */
bool pz_rings_work(const uint64_t *const heads[PZ_RING_KINDS]);

/* Two amounts, of which the first is part of the second. */
struct pz_share {
    uint64_t part, whole;
};

/* Looks at the switches between two positions of the head. Returns their time off the CPU as the
 * whole, and as the part the time that followed a preemption rather than a wait. Of many switches,
 * it sees only the latest hundred or so. */
struct pz_share pz_ring_preemption(const uint64_t *head, uint64_t from, uint64_t to);

/* Stops the counting, but leaves the head readable. */
void pz_ring_disarm(const uint64_t *head);

void pz_ring_close(const uint64_t *head);

#endif
