/* Enrols the process with the stack sampler, and remembers whether it has one. */
#include "record/control/sampling.h"

#include <stdlib.h>

#include "record/base/lock.h"
#include "record/storage/space.h"
#include "support/enrolment.h"

/* The address of each of these weak symbols is NULL in a process that lacks it. */
extern int Py_IsInitialized(void) __attribute__((weak, visibility("default")));
extern int MPI_Initialized(int *flag) __attribute__((weak, visibility("default")));

/* Each of these is read and written whole. */
static bool is_sampled;
static const void *task_table;

static void read_variable(void)
{
    const char *sampler = secure_getenv(PZ_SAMPLER_VARIABLE);
    pz_store(&is_sampled, sampler && *sampler);
}

/* MPI tells Yama that any process may read this one, and its shared memory depends on that. */
static bool has_mpi_started(void)
{
    int has_started = 0;
    if (MPI_Initialized)
        MPI_Initialized(&has_started);
    return has_started;
}

void pz_sampling_load(void)
{
    read_variable();
    if (!is_sampled || (Py_IsInitialized && Py_IsInitialized()))
        return;
    if (!has_mpi_started())
        pz_enrol_permit();
    pz_enrol();
}

void pz_private_refresh_sampler(void)
{
    read_variable();
    if (!pz_private_is_sampled())
        return;
    if (pz_load(&task_table))
        pz_enrol();
    pz_lock();
    pz_space_leave_room_for_samples();
    pz_unlock();
}

bool pz_private_is_sampled(void) { return pz_load(&is_sampled); }

void pz_private_enrol_tasks(const void *table)
{
    pz_store(&task_table, table);
    pz_enrol_tasks(table);
}
