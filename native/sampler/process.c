/* Keeps a process's threads and its file, and turns what a tick has seen of them into samples. */
#include "sampler/process.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "sampler/holders.h"
#include "sampler/memory.h"
#include "sampler/refusals.h"
#include "sampler/tasks.h"
#include "sampler/thread.h"
#include "sampler/writer.h"
#include "support/map.h"
#include "support/system.h"
#include "support/text.h"
#include "support/vector.h"

/* At each tick, this many threads of a process take their turn to be checked for having woken. */
enum { WAKING_CHECKS = 4 };

/* If one thread ends as another begins, their number does not show it. */
static const int64_t LISTING_INTERVAL_NS = 100000000;

/* A process's first and last calls go beyond its first and last ticks. It counts as watched during
 * them, unless the sampler was later than this to notice its beginning or its end. */
static const int64_t MAX_LATENESS_NS = 100000000;

struct pz_process {
    const struct pz_run *run;
    pid_t pid;
    struct pz_request enrolment; /* the first, with what later ones have added */
    int64_t clock_offset_ns;     /* its CLOCK_MONOTONIC minus the sampler's */
    int64_t seen_ns;             /* the end of the last tick that could read it */
    int64_t replaced_ns;         /* when another program that has its id first enrolled */

    struct pz_samples_file *file; /* NULL if its Python cannot be read */
    uint32_t generation;
    struct pz_stack_readers readers;
    struct pz_tasks *tasks;

    struct pz_vector threads;     /* of pointers */
    struct pz_map threads_by_tid; /* as the sampler sees that */
    int task_directory;
    int64_t listed_ns;
    size_t next_waking_check;
};

static struct pz_sampled_thread *thread_at(const struct pz_process *process, size_t index)
{
    return pz_vector_at(&process->threads, struct pz_sampled_thread *, index);
}

/* ---- Its threads ---- */

static void add_thread(struct pz_process *process, pid_t tid)
{
    struct pz_sampled_thread *thread = pz_thread_open(process->pid, tid);
    if (!thread)
        return;
    thread->is_listed = true;
    if (pz_vector_push_pointer(&process->threads, thread))
        pz_map_put(&process->threads_by_tid, (uint64_t)tid, thread);
    else
        pz_thread_close(thread);
}

static void remove_thread(struct pz_process *process, size_t index)
{
    struct pz_sampled_thread *thread = thread_at(process, index);
    pz_vector_at(&process->threads, struct pz_sampled_thread *, index) =
        thread_at(process, --process->threads.count);
    pz_map_take(&process->threads_by_tid, (uint64_t)thread->files.tid);
    if (process->readers.native)
        pz_native_forget_thread(process->readers.native, thread->files.tid);
    pz_thread_close(thread);
}

static void list_threads(struct pz_process *process)
{
    char path[32];
    pz_set_text(path, "/proc/%d/task", process->pid);
    DIR *listing = opendir(path);
    if (!listing)
        return;
    for (struct dirent *entry = readdir(listing); entry; entry = readdir(listing)) {
        pid_t tid = atoi(entry->d_name);
        struct pz_sampled_thread *known = pz_map_get(&process->threads_by_tid, (uint64_t)tid);
        if (known)
            known->is_listed = true;
        else if (tid > 0)
            add_thread(process, tid);
    }
    if (process->task_directory < 0 && !pz_is_descriptor_scarce(dirfd(listing)))
        process->task_directory = dup(dirfd(listing));
    closedir(listing);
    for (size_t i = process->threads.count; i-- > 0;) {
        if (thread_at(process, i)->is_listed)
            thread_at(process, i)->is_listed = false;
        else
            remove_thread(process, i);
    }
}

/* The directory has a link for each thread, and two more. */
static void refresh_threads(struct pz_process *process, int64_t now_ns)
{
    struct stat status;
    if (now_ns - process->listed_ns < LISTING_INTERVAL_NS &&
        fstat(process->task_directory, &status) == 0 &&
        status.st_nlink == process->threads.count + 2)
        return;
    process->listed_ns = now_ns;
    list_threads(process);
}

/* ---- Its beginning and its end ---- */

int pz_check_sender(const struct pz_request *request, pid_t pid)
{
    uint64_t mark;
    if (!pz_read_memory(pid, request->mark_address, &mark, sizeof mark))
        return errno == EFAULT ? ESRCH : errno;
    return mark == request->mark ? 0 : ESRCH;
}

/* A time namespace adds this to the host's clock. */
static int64_t clock_offset_of(pid_t pid)
{
    char text[256];
    int64_t seconds, ns;
    if (pz_read_text(text, sizeof text, "/proc/%d/timens_offsets", pid) &&
        sscanf(text, "monotonic %" SCNd64 " %" SCNd64, &seconds, &ns) == 2)
        return seconds * 1000000000 + ns;
    return 0;
}

/* A rank of a job that has been started again records into a directory inside the first's. */
static void find_directory(const struct pz_process *process, char directory[PATH_MAX])
{
    char attempt[32];
    pz_set_text(attempt, "/attempt-%" PRIu32, process->enrolment.attempt);
    const char *last_name = strrchr(process->run->directory, '/');
    bool is_inside = process->enrolment.attempt > 1 && last_name && strcmp(last_name, attempt);
    snprintf(directory, PATH_MAX, "%s%s", process->run->directory, is_inside ? attempt : "");
}

static bool open_file(struct pz_process *process)
{
    char directory[PATH_MAX], rate[24];
    find_directory(process, directory);
    process->seen_ns = pz_system_monotonic_ns();
    int64_t earliest_ns = pz_max(process->seen_ns - MAX_LATENESS_NS, process->run->start_ns);
    process->file = pz_samples_open(&(struct pz_sampled_process){
        .directory = directory,
        .run_id = process->run->run_id,
        .pid = process->pid,
        .own_pid = (pid_t)process->enrolment.pid,
        .host = process->enrolment.host,
        .start_ns =
            pz_max((int64_t)process->enrolment.mark, earliest_ns + process->clock_offset_ns),
        .max_bytes = process->run->max_bytes,
    });
    if (!process->file)
        return false;
    process->generation = pz_samples_generation(process->file);
    pz_set_text(rate, "%" PRIu64, process->run->rate);
    if (process->run->rate)
        pz_samples_note(process->file, PZ_NOTE_RATE, rate);
    return true;
}

/* The time, on the process's clock, up to which it counts as watched if it has just ended. */
static int64_t watched_until_ns(const struct pz_process *process)
{
    int64_t latest_ns = pz_min(process->seen_ns + MAX_LATENESS_NS, process->replaced_ns);
    return pz_min(pz_system_monotonic_ns(), latest_ns) + process->clock_offset_ns;
}

static void stop_sampling(struct pz_process *process)
{
    while (process->threads.count)
        remove_thread(process, 0);
    pz_vector_free(&process->threads);
    pz_map_free(&process->threads_by_tid);
    pz_tasks_close(process->tasks);
    process->tasks = NULL;
    pz_native_close(process->readers.native);
    if (process->readers.python)
        pz_python_close(process->readers.python);
    if (process->file)
        pz_samples_close(process->file, watched_until_ns(process));
    process->readers = (struct pz_stack_readers){0};
    process->file = NULL;
}

bool pz_process_is_readable(struct pz_process *process)
{
    int error = pz_check_sender(&process->enrolment, process->pid);
    if (error && error != ESRCH && process->file) {
        pz_samples_note(process->file, PZ_NOTE_REFUSAL, pz_describe_refusal(process->pid));
        stop_sampling(process);
    }
    return !error;
}

/* Opens the readers that the enrolments so far call for. This is left to a tick, as many processes
 * end or call exec before their first. */
static void open_readers(struct pz_process *process)
{
    struct pz_stack_readers *readers = &process->readers;
    if (!readers->python && process->enrolment.python_layout) {
        const char *reason;
        readers->python =
            pz_python_open(process->pid, process->enrolment.python_layout, process->file, &reason);
        if (!readers->python) {
            if (pz_process_is_readable(process))
                pz_samples_note(process->file, PZ_NOTE_REFUSAL, reason);
            stop_sampling(process);
            return;
        }
    }
    if (!process->tasks && readers->python)
        process->tasks = pz_tasks_open(process->pid, 0, readers->python, process->file);
    if (process->tasks)
        pz_tasks_set_table(process->tasks, process->enrolment.task_table);
    if (!readers->native)
        readers->native = pz_native_open(process->pid, process->file);
}

struct pz_process *pz_process_open(const struct pz_run *run, const struct pz_request *request,
                                   pid_t pid)
{
    struct pz_process *process = malloc(sizeof *process);
    if (!process)
        return NULL;
    *process = (struct pz_process){
        .run = run,
        .pid = pid,
        .enrolment = *request,
        .task_directory = -1,
        .replaced_ns = INT64_MAX,
        .clock_offset_ns = clock_offset_of(pid) - clock_offset_of(getpid()),
    };
    if (!open_file(process) || !pz_process_is_readable(process)) {
        pz_process_close(process);
        return NULL;
    }
    return process;
}

bool pz_process_update(struct pz_process *process, const struct pz_request *request)
{
    if (!pz_process_is_readable(process)) {
        int64_t marked_ns = (int64_t)request->mark - process->clock_offset_ns;
        process->replaced_ns = pz_max(marked_ns, process->seen_ns);
        return false;
    }
    if (request->python_layout)
        process->enrolment.python_layout = request->python_layout;
    if (request->task_table)
        process->enrolment.task_table = request->task_table;
    if (request->attempt > pz_max(process->enrolment.attempt, 1)) {
        process->enrolment.attempt = request->attempt;
        stop_sampling(process);
        open_file(process);
    }
    return true;
}

void pz_process_close(struct pz_process *process)
{
    stop_sampling(process);
    if (process->task_directory >= 0)
        close(process->task_directory);
    free(process);
}

pid_t pz_process_id(const struct pz_process *process) { return process->pid; }

/* ---- Ticks ---- */

/* A Python's other threads belong to libraries, and mostly sleep. */
static bool is_wanted(const struct pz_process *process, const struct pz_sampled_thread *thread)
{
    struct pz_python *python = process->readers.python;
    return !python || pz_python_has_thread(python, thread->own_tid);
}

bool pz_process_observe(struct pz_process *process, struct pz_tick *tick)
{
    if (process->file)
        open_readers(process);
    if (!process->file)
        return true;
    if (tick->follows_gap) {
        pz_process_flush(process, false);
        pz_samples_skip(process->file, tick->at_ns + process->clock_offset_ns);
    }
    refresh_threads(process, tick->at_ns);
    if (process->readers.python)
        pz_python_refresh_threads(process->readers.python);

    size_t count = process->threads.count, checks = 0;
    size_t first = process->next_waking_check;
    for (size_t i = 0; i < count; i++) {
        size_t index = (first + i) % count;
        struct pz_sampled_thread *thread = thread_at(process, index);
        if (!is_wanted(process, thread)) {
            thread->sighting = PZ_UNSEEN;
            continue;
        }
        bool checks_for_waking = checks < WAKING_CHECKS;
        pz_thread_observe(thread, &process->readers, tick, checks_for_waking);
        if (checks_for_waking && thread->sighting == PZ_UNCHANGED) {
            checks++;
            process->next_waking_check = index + 1;
        }
    }
    /* Coming last, this also shows that all that was read is of the program that enrolled. */
    if (!pz_process_is_readable(process))
        return false;
    /* The sampler may have been stopped or starved in the middle of this tick. */
    int64_t now_ns = pz_system_monotonic_ns();
    process->seen_ns = now_ns - tick->at_ns < MAX_LATENESS_NS ? now_ns : tick->at_ns;
    return true;
}

static struct pz_sampled_thread *find_thread(const struct pz_process *process, pid_t own_tid)
{
    struct pz_sampled_thread *thread = pz_map_get(&process->threads_by_tid, (uint64_t)own_tid);
    if (thread && thread->own_tid == own_tid)
        return thread;
    for (size_t i = 0; i < process->threads.count; i++) {
        if (thread_at(process, i)->own_tid == own_tid)
            return thread_at(process, i);
    }
    return NULL;
}

/* A thread whose wait could not be told may still have had its Python stack read in this tick. */
static pz_stack_id stack_in_tick(const struct pz_sampled_thread *thread, const struct pz_tick *tick)
{
    if (pz_thread_has_sample(thread))
        return thread->stack;
    return thread->python.at_ns >= tick->at_ns ? thread->python.stack : 0;
}

static void add_holder(struct pz_process *process, const struct pz_sampled_thread *waiter,
                       const struct pz_tick *tick, struct pz_sample_record *sample)
{
    struct pz_futex_wait futex = pz_examine_futex(process->pid, process->readers.python,
                                                  waiter->own_tid, waiter->wait.futex_address);
    sample->waiting = (uint8_t)futex.waiting;
    const struct pz_sampled_thread *holder =
        futex.holder_tid ? find_thread(process, futex.holder_tid) : NULL;
    if (!holder)
        return;
    sample->holder_stack = stack_in_tick(holder, tick);
    bool is_in_python = process->readers.python && is_wanted(process, holder);
    if (sample->holder_stack || !is_in_python)
        sample->holder_tid = (uint32_t)futex.holder_tid;
}

static void write_thread(struct pz_process *process, const struct pz_sampled_thread *thread,
                         const struct pz_tick *tick)
{
    struct pz_sample_record sample = {
        .from_ns = (uint64_t)(thread->at_ns + process->clock_offset_ns),
        .weight_ns = tick->weight_ns,
        .tid = (uint32_t)thread->own_tid,
        .stack = thread->stack,
        .displaced_ns = thread->is_displaced ? pz_schedule_tick_cost_ns() : 0,
        .waiting = (uint8_t)thread->wait.waiting,
    };
    if (thread->wait.waiting == PZ_WAITING_LOCK && thread->wait.futex_address)
        add_holder(process, thread, tick, &sample);
    else
        sample.waiting =
            (uint8_t)pz_refine_wait(process->readers.python, thread->own_tid, thread->wait.waiting);
    if (sample.waiting == thread->wait.waiting)
        sample.on = pz_samples_string(process->file, thread->wait.on, strlen(thread->wait.on));
    bool is_unchanged = thread->sighting == PZ_UNCHANGED;
    if (process->tasks) {
        struct pz_python_stack stack = thread->python;
        stack.at_ns = thread->at_ns;
        pz_tasks_running(process->tasks, &sample, &stack);
    }
    bool is_runnable = sample.waiting == PZ_RUNNING || sample.waiting == PZ_WAITING_CPU;
    if (!is_runnable || !process->readers.native) {
        pz_samples_add(process->file, &sample, is_unchanged);
        return;
    }
    struct pz_runnable runnable = {.tid = thread->files.tid,
                                   .python = process->readers.python,
                                   .stack = &thread->python,
                                   .is_on_a_cpu = !thread->is_displaced,
                                   .clock_offset_ns = process->clock_offset_ns};
    pz_native_add_runnable(process->readers.native, &runnable, &sample);
}

static void note_name(struct pz_process *process, const struct pz_sampled_thread *thread)
{
    char key[32];
    snprintf(key, sizeof key, PZ_NOTE_THREAD "%d", thread->own_tid);
    pz_samples_note(process->file, key, thread->status.name);
}

void pz_process_write(struct pz_process *process, const struct pz_tick *tick)
{
    for (size_t i = 0; i < process->threads.count; i++) {
        struct pz_sampled_thread *thread = thread_at(process, i);
        if (thread->sighting == PZ_TORN)
            pz_samples_count_torn(process->file);
        /* A Python thread has no frames as it starts and as it ends. */
        if (!pz_thread_has_sample(thread) || (process->readers.python && !thread->python.stack))
            continue;
        write_thread(process, thread, tick);
        if (thread->sighting == PZ_SEEN)
            note_name(process, thread);
    }
    if (process->tasks)
        pz_tasks_sample(process->tasks);
    if (process->readers.native)
        pz_native_end_tick(process->readers.native);
    for (size_t i = process->threads.count; i-- > 0;) {
        if (thread_at(process, i)->sighting == PZ_ENDED)
            remove_thread(process, i);
    }
}

void pz_process_flush(struct pz_process *process, bool is_for_reader)
{
    if (!process->file)
        return;
    if (is_for_reader) {
        pz_samples_end_runs(process->file);
        pz_samples_flush(process->file, watched_until_ns(process));
    } else {
        pz_samples_flush(process->file, process->seen_ns + process->clock_offset_ns);
    }
    if (pz_samples_generation(process->file) == process->generation)
        return;
    process->generation = pz_samples_generation(process->file);
    for (size_t i = 0; i < process->threads.count; i++)
        thread_at(process, i)->sighting = PZ_UNSEEN;
}
