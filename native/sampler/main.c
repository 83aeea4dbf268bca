/* The stack sampler, a program that session/sampler.py starts. It writes one line, which is either
 * its address and its id, or a sentence on why it cannot work. Then it samples the
 * processes that enrol, until it is stopped, or its owner has finished and they have all ended. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "format/control.h"
#include "sampler/process.h"
#include "sampler/requests.h"
#include "sampler/thread_files.h"
#include "support/system.h"
#include "support/text.h"
#include "support/vector.h"

static struct pz_run run;
static struct pz_vector processes; /* of pointers */
static struct pz_thread_files owner_files;
static bool has_owner_finished;
static volatile sig_atomic_t should_stop;
static struct pz_control control;
static int64_t control_due_ns;

/* ---- The processes ---- */

static struct pz_process *process_at(size_t index)
{
    return pz_vector_at(&processes, struct pz_process *, index);
}

static void remove_process(size_t index)
{
    pz_process_close(process_at(index));
    pz_vector_at(&processes, struct pz_process *, index) = process_at(--processes.count);
}

static void remove_all(void)
{
    while (processes.count)
        remove_process(0);
}

static void enrol(const struct pz_request *request, pid_t pid)
{
    if (pz_check_sender(request, pid) == ESRCH)
        return;
    for (size_t i = 0; i < processes.count; i++) {
        if (pz_process_id(process_at(i)) != pid)
            continue;
        if (pz_process_update(process_at(i), request))
            return;
        remove_process(i);
        break;
    }
    if (!processes.count)
        pz_schedule_resume(pz_system_monotonic_ns());
    struct pz_process *process = pz_process_open(&run, request, pid);
    if (process && !pz_vector_push_pointer(&processes, process))
        pz_process_close(process);
}

static void flush_all(bool is_for_reader)
{
    for (size_t i = processes.count; i-- > 0;) {
        if (pz_process_is_readable(process_at(i)))
            pz_process_flush(process_at(i), is_for_reader);
        else
            remove_process(i);
    }
}

static int handle(const struct pz_request *request, pid_t pid)
{
    switch (request->kind) {
    case PZ_REQUEST_ENROL:
        enrol(request, pid);
        return 0;
    case PZ_REQUEST_CHECK:
        return pz_check_sender(request, pid);
    case PZ_REQUEST_FLUSH:
        flush_all(true);
        return 0;
    case PZ_REQUEST_FINISH:
        has_owner_finished = true;
        flush_all(true);
        return processes.count ? EBUSY : 0;
    case PZ_REQUEST_STOP:
        should_stop = true;
        remove_all();
        return 0;
    default:
        return EINVAL;
    }
}

static void take_tick(int64_t now_ns)
{
    struct pz_tick tick = pz_schedule_begin_tick(now_ns);
    for (size_t i = processes.count; i-- > 0;) {
        if (!pz_process_observe(process_at(i), &tick))
            remove_process(i);
    }
    for (size_t i = 0; i < processes.count; i++)
        pz_process_write(process_at(i), &tick);
    pz_schedule_end_tick(&tick);
}

static void check_that_run_goes_on(void)
{
    struct pz_placement placement;
    if (!pz_read_placement(&owner_files, &placement))
        has_owner_finished = true;
    if (has_owner_finished && access(run.directory, F_OK) != 0 && errno == ENOENT)
        should_stop = true;
}

/* Returns whether the run is paused. Seldom flushing is the sign of a shared disk. */
static bool follow_control(int64_t now_ns)
{
    if (now_ns >= control_due_ns) {
        pz_control_read(&control, AT_FDCWD, run.directory);
        int64_t interval_ns =
            pz_min((int64_t)run.flush_ms * 1000000, PZ_SHARED_CONTROL_INTERVAL_NS);
        control_due_ns = now_ns + pz_control_wait_ns(&control, interval_ns);
    }
    return control.latest.pauses;
}

static void sample_until_end(void)
{
    int64_t flush_ns = 0;
    while (!should_stop && (processes.count || !has_owner_finished)) {
        int64_t now_ns = pz_system_monotonic_ns();
        bool is_paused = follow_control(now_ns);
        bool has_ticks = processes.count && now_ns >= run.warm_at_ns && !is_paused;
        if (has_ticks && now_ns >= pz_schedule_next_ns())
            take_tick(now_ns);
        if (now_ns >= flush_ns) {
            flush_all(false);
            check_that_run_goes_on();
            flush_ns = now_ns + (int64_t)run.flush_ms * 1000000;
        }
        /* While there are ticks, a flush waits for the next one, which saves a waking. */
        int64_t wake_ns = has_ticks ? pz_schedule_next_ns() : pz_min(flush_ns, control_due_ns);
        if (now_ns < run.warm_at_ns)
            wake_ns = pz_min(wake_ns, run.warm_at_ns);
        pz_requests_serve(wake_ns - pz_system_monotonic_ns(), handle);
    }
    remove_all();
}

/* ---- Starting ---- */

/* They are DIRECTORY RUN_ID MAX_BYTES RATE FLUSH_MS SKIP_NS OWNER, and "child", "detached" or
 * "tied", which is a child that ends when its owner does. */
static bool parse_arguments(int count, char **arguments, bool *detaches)
{
    uint64_t skip_ns, owner;
    if (count != 9 || !pz_parse_number(arguments[3], &run.max_bytes) ||
        !pz_parse_number(arguments[4], &run.rate) ||
        !pz_parse_number(arguments[5], &run.flush_ms) || !pz_parse_number(arguments[6], &skip_ns) ||
        !pz_parse_number(arguments[7], &owner))
        return false;
    run.directory = arguments[1];
    run.run_id = arguments[2];
    run.start_ns = pz_system_monotonic_ns();
    run.warm_at_ns = run.start_ns + (int64_t)skip_ns;
    run.owner = (pid_t)owner;
    *detaches = !strcmp(arguments[8], "detached");
    if (!strcmp(arguments[8], "tied")) {
        prctl(PR_SET_PDEATHSIG, (unsigned long)SIGTERM, 0UL, 0UL, 0UL);
        should_stop = getppid() != run.owner;
    }
    return true;
}

/* Ids from a /proc of another PID namespace would name other processes. */
static bool has_own_proc(void)
{
    char link[24] = "";
    return readlink("/proc/self", link, sizeof link - 1) > 0 && atoi(link) == getpid();
}

/* Whoever waits for the end of one of the program's pipes must not wait for the sampler too. */
static void close_inherited_descriptors(void)
{
    DIR *listing = opendir("/proc/self/fd");
    if (!listing)
        return;
    for (struct dirent *entry = readdir(listing); entry; entry = readdir(listing)) {
        int fd = atoi(entry->d_name);
        if (fd > STDERR_FILENO && fd != dirfd(listing))
            close(fd);
    }
    closedir(listing);
}

static void raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static void stop_on_signal(int number)
{
    (void)number;
    should_stop = true;
}

/* In a session of its own, the sampler gets none of the signals that a terminal sends. */
static void set_up_signals(void)
{
    setsid();
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGHUP, stop_on_signal);
    signal(SIGINT, stop_on_signal);
    signal(SIGTERM, stop_on_signal);
}

static int give_up(const char *problem, const char *detail)
{
    printf("%s%s\n", problem, detail);
    return 1;
}

int main(int count, char **arguments)
{
    bool detaches;
    if (!parse_arguments(count, arguments, &detaches)) {
        fputs("perfzone-sampler is started by `perfzone run` and by pz.record()\n", stderr);
        return 2;
    }
    if (!has_own_proc())
        return give_up("/proc is missing, or is that of another PID namespace; mount it", "");
    close_inherited_descriptors();
    pid_t child = detaches ? fork() : 0;
    if (child < 0)
        return give_up("the sampler cannot fork: ", strerror(errno));
    if (child > 0)
        _exit(0);

    set_up_signals();
    raise_descriptor_limit();
    const char *name = pz_requests_listen();
    if (!name || chdir("/") != 0)
        return give_up("the sampler cannot have a Unix socket: ", strerror(errno));
    owner_files = pz_thread_files_for(run.owner, run.owner);
    check_that_run_goes_on();
    pz_schedule_start(run.rate);
    printf("%s %d\n", name, getpid());
    fflush(stdout);
    dup2(STDERR_FILENO, STDOUT_FILENO);

    sample_until_end();
    return 0;
}
