/* Tries a core event on each kind of core. See cores.h. */

#include "counters/cores.h"

#include <errno.h>

#include "events/arm.h"

/* Returns 0 or an errno, as does the next function. */
static int try_under_slots(const struct pz_encoding *metric, enum pz_mode modes,
                           const struct pz_pmu *pmu, const struct pz_target *target)
{
    struct pz_encoding slots = pz_slots_on(pmu);
    struct pz_handle leader = {0};
    int error = pz_handle_open(&leader, pz_attributes(&slots, modes, target), target->pid,
                               target->cpu, NULL);
    if (!error)
        error = pz_try_opening(metric, modes, target, &leader);
    pz_handle_close(&leader);
    return error;
}

/* It may replace the encoding with one that the PMU takes. */
static int try_on_pmu(struct pz_encoding *encoding, enum pz_mode modes, const struct pz_pmus *pmus,
                      size_t at, const struct pz_target *target)
{
    const struct pz_pmu *pmu = &pmus->items[at];
    if (pz_topdown_role(encoding, pmu) == PZ_TOPDOWN_METRIC)
        return try_under_slots(encoding, modes, pmu, target);
    int error = pz_try_opening(encoding, modes, target, NULL);
    if (error == ENOENT && pmus->count > 1 && pz_translate_for_arm(encoding, pmu))
        return pz_try_opening(encoding, modes, target, NULL);
    return error;
}

/* x86 gives ENOENT or EINVAL for a generic event that a PMU lacks. A PMU also gives ENOENT for a
 * CPU of another kind. */
static bool means_pmu_lacks_it(int error)
{
    return error == ENOENT || error == EINVAL || error == EOPNOTSUPP;
}

int pz_find_cores(struct pz_on_cores *cores, const struct pz_event *event,
                  const struct pz_pmus *pmus, const struct pz_target *target)
{
    *cores = (struct pz_on_cores){0};
    int refusal = ENOENT;
    for (size_t pmu = 0; pmu < pz_kinds_of_core(pmus); pmu++) {
        struct pz_encoding *encoding = &cores->encodings[pmu];
        if (!pz_encoding_on(event, pmus, pmu, encoding))
            continue;
        int error = try_on_pmu(encoding, event->modes, pmus, pmu, target);
        if (error && !means_pmu_lacks_it(error))
            return error;
        if (error) {
            refusal = error;
            continue;
        }
        cores->kinds |= 1U << pmu;
        if (pz_topdown_role(encoding, &pmus->items[pmu]) != PZ_NOT_TOPDOWN)
            cores->is_topdown = true;
    }
    return cores->kinds ? 0 : refusal;
}
