/* Finds a process's rank and job in the variables of torchrun, Open MPI, MPICH, PMIx and Slurm. */

#include "support/launcher.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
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

/* Some fields of /proc/PID/stat. They are 0 if it cannot be read. */
struct process {
    int pid, parent, group, terminal;
    unsigned long long start_ticks;
};

static struct process read_process(int pid)
{
    struct process process = {.pid = pid};
    char status[512];
    if (!pz_read_text(status, sizeof status, "/proc/%d/stat", pid))
        return process;
    const char *end_of_name = strrchr(status, ')');
    if (end_of_name)
        sscanf(end_of_name,
               ") %*c %d %d %*d %d %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %llu",
               &process.parent, &process.group, &process.terminal, &process.start_ticks);
    return process;
}

/* A launcher sets some of these for each process that it starts. */
static const char *const task_variables[] = {
    "RANK",     "TORCHELASTIC_RUN_ID", "OMPI_COMM_WORLD_RANK", "PMIX_NAMESPACE",
    "PMI_RANK", "PMIX_RANK",           "SLURM_PROCID",         "SLURM_STEP_ID",
};

/* Whether that process was started with the values that this one has. */
static bool has_our_task_variables(int pid)
{
    char path[32];
    pz_set_text(path, "/proc/%d/environ", pid);
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    bool is_found[pz_length(task_variables)] = {0};
    char *entry = NULL;
    size_t capacity = 0;
    while (getdelim(&entry, &capacity, '\0', file) > 0) {
        const char *name = entry;
        char *value = strchr(entry, '=');
        if (!value)
            continue;
        *value++ = '\0';
        for (size_t at = 0; at < pz_length(task_variables); at++)
            if (!strcmp(name, task_variables[at]) && !strcmp(value, variable(name)))
                is_found[at] = true;
    }
    free(entry);
    fclose(file);
    for (size_t at = 0; at < pz_length(task_variables); at++)
        if (*variable(task_variables[at]) && !is_found[at])
            return false;
    return true;
}

/* The process that the launcher started for this rank, which may be a script that runs several
 * programs. But each command of an interactive shell, as under `srun --pty`, counts by itself. Such
 * a shell has a terminal, and gives each command a process group. */
static struct process find_task(void)
{
    struct process task = read_process(getpid());
    for (int steps = 0; steps < MAX_ANCESTORS && has_our_task_variables(task.parent); steps++) {
        struct process parent = read_process(task.parent);
        if (task.terminal && task.group != parent.group)
            break;
        task = parent;
    }
    return task;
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
        pid = read_process(pid).parent;
    }
}

/* Unless it is given an id, torchrun calls every job "none". */
static void name_torch_job(struct pz_launcher *found)
{
    const char *id = variable("TORCHELASTIC_RUN_ID");
    found->by_hand = !*id;
    if (*id && strcmp(id, "none"))
        pz_set_text(found->job, "torch-%s", id);
    else if (number_in("LOCAL_WORLD_SIZE") == found->ranks)
        pz_set_text(found->job, "torch-%d", find_task().parent);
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

/* Each of torchrun's agents counts its own restarts, so the count may differ between nodes. The
 * file for errors is in a directory that is new for each agent, even if the job's id is not. */
static void describe_torch_attempt(struct pz_attempt *attempt)
{
    pz_add_text(attempt->of_job, " port %s", variable("MASTER_PORT"));
    attempt->node = number_in("GROUP_RANK");
    if (attempt->node < 0)
        return;
    const char *file = variable("TORCHELASTIC_ERROR_FILE");
    const char *end = strstr(file, "/attempt_");
    uint32_t agent = 0;
    for (const char *letter = file; end && letter < end; letter++)
        agent = agent * 31 + (unsigned char)*letter;
    pz_set_text(attempt->of_node, "%" PRIx32 "-%s", agent, variable("TORCHELASTIC_RESTART_COUNT"));
}

static void name_task(struct pz_attempt *attempt, const struct pz_launcher *launcher)
{
    pz_set_text(attempt->task, "%s.%" PRId64 "/%s/%s ", launcher->job, launcher->rank,
                attempt->requeues, attempt->of_node);
    /* The inherited name is another task's if it starts differently, as a launcher's own does. */
    const char *inherited = pz_skip_prefix(variable("_PERFZONE_TASK"), attempt->task);
    if (inherited) {
        pz_add_text(attempt->task, "%s", inherited);
        return;
    }
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, HOST_NAME_MAX);
    struct process task = find_task();
    pz_add_text(attempt->task, "%s %d %llu", host, task.pid, task.start_ticks);
}

struct pz_attempt pz_find_attempt(const struct pz_launcher *launcher)
{
    struct pz_attempt attempt = {0};
    if (*variable("SLURM_JOB_ID"))
        pz_set_text(attempt.requeues, "%" PRId64, pz_max(number_in("SLURM_RESTART_COUNT"), 0));
    pz_set_text(attempt.of_job, "%" PRId64 " ranks", launcher->ranks);
    if (find_rank(&(struct pz_launcher){0}) == TORCHRUN)
        describe_torch_attempt(&attempt);
    name_task(&attempt, launcher);
    return attempt;
}
