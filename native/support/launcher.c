#include "support/launcher.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/text.h"

enum { MOST_ANCESTORS = 16, MOST_RANKS = 1 << 24 };

static const char *variable(const char *name)
{
    const char *value = secure_getenv(name);
    return value ? value : "";
}

static int64_t number_in(const char *name)
{
    uint64_t number;
    return pz_parse_number(variable(name), &number) && number < MOST_RANKS ? (int64_t)number : -1;
}

static int parent_of(int pid)
{
    char status[512];
    int parent = 0;
    if (pz_read_text(status, sizeof status, "/proc/%d/stat", pid) && strrchr(status, ')'))
        sscanf(strrchr(status, ')'), ") %*c %d", &parent);
    return parent;
}

/* MPICH's Hydra gives a job no name. But the proxy that starts the ranks on each host is told where
 * to reach mpiexec, which is as good. */
static void name_hydra_job(struct pz_launcher *found)
{
    static const char option[] = "--control-port";
    for (int pid = getppid(), steps = 0; pid > 1 && steps < MOST_ANCESTORS;
         pid = parent_of(pid), steps++) {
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

/* One launcher can run under another, so the innermost kinds come first. */
struct pz_launcher pz_find_launcher(void)
{
    static const char *const names[][2] = {
        {"RANK", "WORLD_SIZE"},
        {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
        {"PMI_RANK", "PMI_SIZE"},
        {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
    };
    struct pz_launcher found = {.rank = number_in("PMIX_RANK")};
    size_t kind = 0;
    while (kind < pz_length(names) && (number_in(names[kind][0]) < 0 ||
                                       number_in(names[kind][0]) >= number_in(names[kind][1])))
        kind++;
    if (kind < pz_length(names))
        found = (struct pz_launcher){number_in(names[kind][0]), number_in(names[kind][1]), ""};
    if (!kind)
        name_torch_job(&found);
    else if (found.rank >= 0)
        name_mpi_job(&found, number_in("SLURM_STEP_NUM_TASKS") > 0);
    for (char *letter = found.job; *letter; letter++)
        if (!isalnum((unsigned char)*letter) && *letter != '.')
            *letter = '-';
    return found;
}
