/* Finds a process's rank and job in the variables of torchrun, Open MPI, MPICH, PMIx and Slurm. */

#include "support/launcher.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/text.h"

enum { MAX_ANCESTORS = 16, MAX_RANKS = 1 << 24 };

/* The value of an environment variable, which is empty if it is not set. */
static const char *variable(const char *name)
{
    const char *value = secure_getenv(name);
    return value ? value : "";
}

/* The rank or number of ranks in an environment variable, or -1. */
static int64_t number_in(const char *name)
{
    uint64_t number;
    if (!pz_parse_number(variable(name), &number) || number >= MAX_RANKS)
        return -1;
    return (int64_t)number;
}

/* The id of a process's parent, or 0 if it cannot be read. */
static int parent_of(int pid)
{
    char status[512];
    if (!pz_read_text(status, sizeof status, "/proc/%d/stat", pid))
        return 0;
    int parent = 0;
    const char *end_of_name = strrchr(status, ')');
    if (end_of_name)
        sscanf(end_of_name, ") %*c %d", &parent);
    return parent;
}

/* MPICH's Hydra gives a job no name. But the proxy that starts the ranks on each host is told where
 * to reach mpiexec, which is as good. */
static void name_hydra_job(struct pz_launcher *found)
{
    static const char option[] = "--control-port";
    int pid = getppid();
    for (int steps = 0; pid > 1 && steps < MAX_ANCESTORS; steps++) {
        char path[32], line[1024] = "";
        pz_set_text(path, "/proc/%d/cmdline", pid);
        int fd = open(path, O_RDONLY | O_CLOEXEC);
        ssize_t size = fd < 0 ? -1 : read(fd, line, sizeof line - 2);
        if (fd >= 0)
            close(fd);
        const char *at = size > 0 ? memmem(line, (size_t)size, option, sizeof option) : NULL;
        if (at) {
            pz_set_text(found->job, "hydra-%s", at + sizeof option);
            return;
        }
        pid = parent_of(pid);
    }
}

/* Unless it is given an id, torchrun calls every job "none". */
static void name_torch_job(struct pz_launcher *found)
{
    const char *id = variable("TORCHELASTIC_RUN_ID");
    if (*id && strcmp(id, "none"))
        pz_set_text(found->job, "torch-%s", id);
    else if (number_in("LOCAL_WORLD_SIZE") == found->ranks)
        pz_set_text(found->job, "torch-%d", getppid());
    else
        pz_set_text(found->job, "torch-%s-%s-%s", variable("SLURM_JOB_ID"), variable("MASTER_ADDR"),
                    variable("MASTER_PORT"));
}

static void name_mpi_job(struct pz_launcher *found, bool by_srun)
{
    if (*variable("PMIX_NAMESPACE"))
        pz_set_text(found->job, "pmix-%s", variable("PMIX_NAMESPACE"));
    else if (*variable("OMPI_MCA_ess_base_jobid"))
        pz_set_text(found->job, "ompi-%s", variable("OMPI_MCA_ess_base_jobid"));
    else if (*variable("PMI_RANK"))
        name_hydra_job(found);
    if (!*found->job && by_srun)
        pz_set_text(found->job, "slurm-%s.%s", variable("SLURM_JOB_ID"), variable("SLURM_STEP_ID"));
}

enum launcher_kind { TORCHRUN, OPEN_MPI, MPICH, SLURM, UNKNOWN_LAUNCHER };

/* One launcher can run under another, so the innermost kinds come first. */
static const struct {
    const char *rank, *ranks;
} rank_variables[] = {
    [TORCHRUN] = {"RANK", "WORLD_SIZE"},
    [OPEN_MPI] = {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
    [MPICH] = {"PMI_RANK", "PMI_SIZE"},
    [SLURM] = {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
};

/* Fills in the rank from the first launcher whose variables make sense, and returns its kind. */
static enum launcher_kind find_rank(struct pz_launcher *found)
{
    for (enum launcher_kind kind = TORCHRUN; kind < UNKNOWN_LAUNCHER; kind++) {
        int64_t rank = number_in(rank_variables[kind].rank);
        int64_t ranks = number_in(rank_variables[kind].ranks);
        if (rank >= 0 && rank < ranks) {
            found->rank = rank;
            found->ranks = ranks;
            return kind;
        }
    }
    found->rank = number_in("PMIX_RANK"); /* PMIx does not say how many ranks there are. */
    return UNKNOWN_LAUNCHER;
}

struct pz_launcher pz_find_launcher(void)
{
    struct pz_launcher found = {0};
    if (find_rank(&found) == TORCHRUN)
        name_torch_job(&found);
    else if (found.rank >= 0)
        name_mpi_job(&found, number_in("SLURM_STEP_NUM_TASKS") > 0);
    for (char *letter = found.job; *letter; letter++)
        if (!isalnum((unsigned char)*letter) && *letter != '.')
            *letter = '-';
    return found;
}
