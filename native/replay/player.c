/* Shares a file's blocks out among threads, and takes their results in order. See player.h. */

#include "replay/player.h"

#include <sched.h>
#include <signal.h>

#include "replay/join.h"

enum {
    LEAST_BLOCKS_TO_SHARE = 64,
    FETCHED_BLOCKS = 8,
    MOST_FETCHING_THREADS = 4,   /* They fetch faster than one thread can play. */
    MOST_THREADS_OF_FETCHER = 8, /* Python's holds the GIL for a part of each block. */
    LEAST_PART_BLOCKS = 16,
    MOST_PART_BLOCKS = 256,
    PARTS_FOR_A_THREAD = 16, /* With fewer, some would be idle for long at the end. */
    RUNS_FOR_A_THREAD = 2,
    REFUSALS_TO_GIVE_UP = 8, /* beyond the parts that were joined */
    HELPER_STACK_BYTES = 1 << 20,
};

/* All the parts of this process together hold about this much at most, however many cores it has.
 */
static const size_t MOST_PART_BYTES = 48 << 20;

struct pz_player_settings pz_player_settings;
struct pz_player_counts pz_player_counts;

/* These are shared by the players of all the files that are being read at once. */
static size_t busy_threads, part_bytes;

struct pz_run {
    struct pz_run *next;
    size_t from, to;
    size_t reached; /* The thread that plays must do the rest itself. */
    bool is_part, is_done, is_damaged;
    struct pz_part part;
    size_t bytes; /* that it has added to `part_bytes` */
    struct pz_block blocks[FETCHED_BLOCKS];
    uint64_t words[FETCHED_BLOCKS][PZ_BLOCK_WORDS]; /* A part touches only the first. */
};

/* Returns the sum. The amount wraps around to subtract. */
static size_t add_to(size_t *count, size_t amount)
{
    return __atomic_add_fetch(count, amount, __ATOMIC_RELAXED);
}

static size_t count_cores(void)
{
    cpu_set_t cores;
    if (pz_player_settings.cores)
        return pz_player_settings.cores;
    return sched_getaffinity(0, sizeof cores, &cores) ? 1 : (size_t)CPU_COUNT(&cores);
}

static bool is_needed(const struct pz_player *player, size_t index)
{
    return !player->skipping || pz_skipping_needs(player->skipping, index);
}

static size_t needed_blocks(const struct pz_player *player)
{
    return player->skipping ? player->skipping->needed : player->reader->entries.count;
}

static bool load(const struct pz_player *player, size_t index, uint64_t *words,
                 struct pz_block *block, bool *is_damaged)
{
    add_to(&pz_player_counts.blocks_read, 1);
    return pz_reader_load(player->reader, index, words, block, is_damaged);
}

/* ---- Any thread ---- */

static bool makes_parts(const struct pz_player *player)
{
    if (!player->splitting)
        return false;
    return pz_player_settings.part_blocks || player->refused < player->joined + REFUSALS_TO_GIVE_UP;
}

static size_t part_blocks(const struct pz_player *player)
{
    if (pz_player_settings.part_blocks)
        return pz_player_settings.part_blocks;
    size_t blocks = needed_blocks(player) / (player->threads * PARTS_FOR_A_THREAD);
    return pz_min(pz_max(blocks, LEAST_PART_BLOCKS), MOST_PART_BLOCKS);
}

static bool has_room(const struct pz_player *player)
{
    if (!makes_parts(player))
        return player->runs < pz_min(player->threads, MOST_FETCHING_THREADS) * RUNS_FOR_A_THREAD;
    return !player->runs || (player->runs < player->threads * RUNS_FOR_A_THREAD &&
                             pz_load(&part_bytes) < MOST_PART_BYTES / 2);
}

/* Takes the next blocks that are surely needed, or returns NULL. The lock must be held. */
static struct pz_run *claim(struct pz_player *player)
{
    size_t count = player->reader->entries.count;
    while (player->unclaimed < count && !is_needed(player, player->unclaimed))
        player->unclaimed++;
    if (player->unclaimed == count || !has_room(player))
        return NULL;
    struct pz_run *run = player->spare ? player->spare : malloc(sizeof *run);
    if (!run)
        return NULL;
    if (player->spare)
        player->spare = run->next;

    size_t from = player->unclaimed, to = from;
    /* A part cannot be joined straight after skipped blocks. */
    bool may_be_part = makes_parts(player) && (!from || is_needed(player, from - 1));
    size_t most = may_be_part ? part_blocks(player) : FETCHED_BLOCKS;
    while (to < count && to - from < most && is_needed(player, to))
        to++;
    memset(run, 0, offsetof(struct pz_run, words));
    run->from = run->reached = from;
    run->to = player->unclaimed = to;
    run->is_part = may_be_part && (to - from > FETCHED_BLOCKS || to - from == most);
    *(player->first ? &player->last->next : &player->first) = run;
    player->last = run;
    player->runs++;
    return run;
}

static void fetch_run(const struct pz_player *player, struct pz_run *run)
{
    for (size_t at = 0; run->reached < run->to; at++, run->reached++)
        if (!load(player, run->reached, run->words[at], &run->blocks[at], &run->is_damaged))
            return;
}

static void play_part(const struct pz_player *player, struct pz_run *run)
{
    struct pz_part *part = &run->part;
    pz_part_init(part, player->replay, player->splitting,
                 pz_reader_entry(player->reader, run->from)->serial);
    while (run->reached < run->to && pz_part_is_usable(part) &&
           load(player, run->reached, run->words[0], run->blocks, &run->is_damaged)) {
        pz_replay_block(&part->replay, run->blocks);
        run->reached++;
        size_t bytes_before = run->bytes;
        run->bytes = pz_part_bytes(part);
        if (add_to(&part_bytes, run->bytes - bytes_before) > MOST_PART_BYTES)
            return;
    }
}

/* Claims a run and does its work, if there is one. The lock is held, except for the work. */
static bool work_ahead(struct pz_player *player)
{
    struct pz_run *run = claim(player);
    if (!run)
        return false;
    pthread_mutex_unlock(&player->lock);
    if (run->is_part)
        play_part(player, run);
    else
        fetch_run(player, run);
    pthread_mutex_lock(&player->lock);
    run->is_done = true;
    pthread_cond_signal(&player->has_result);
    return true;
}

static void *help(void *context)
{
    struct pz_player *player = context;
    const struct pz_fetcher *fetcher = &player->reader->fetcher;
    void *entered = fetcher->enter_thread ? fetcher->enter_thread() : NULL;
    pthread_mutex_lock(&player->lock);
    while (!player->is_stopping && player->unclaimed < player->reader->entries.count)
        if (!work_ahead(player))
            pthread_cond_wait(&player->has_room, &player->lock);
    pthread_mutex_unlock(&player->lock);
    if (fetcher->leave_thread)
        fetcher->leave_thread(entered);
    add_to(&busy_threads, SIZE_MAX);
    return NULL;
}

/* ---- The thread that plays ---- */

/* Signals are for the program's own threads. */
static bool start_thread(pthread_t *thread, struct pz_player *player)
{
    sigset_t all, before;
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes))
        return false;
    pthread_attr_setstacksize(&attributes, HELPER_STACK_BYTES);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(thread, &attributes, help, player);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return !error;
}

static bool add_helper(struct pz_player *player, size_t cores)
{
    pthread_t *thread = NULL;
    if (add_to(&busy_threads, 1) <= cores)
        thread = pz_vector_push(&player->helpers, pthread_t);
    if (thread && start_thread(thread, player))
        return true;
    if (thread)
        player->helpers.count--;
    add_to(&busy_threads, SIZE_MAX);
    return false;
}

/* Reading a plain file is too small a part of replay to be worth handing over by itself. */
static size_t most_threads(const struct pz_player *player)
{
    size_t blocks = needed_blocks(player);
    bool has_fetcher = player->reader->fetcher.fetch;
    if (pz_player_settings.cores)
        return pz_player_settings.cores;
    if (blocks < LEAST_BLOCKS_TO_SHARE)
        return 1;
    if (!makes_parts(player))
        return has_fetcher ? MOST_FETCHING_THREADS : 1;
    return pz_min(blocks / LEAST_PART_BLOCKS, has_fetcher ? MOST_THREADS_OF_FETCHER : SIZE_MAX);
}

/* Cores come free as other files are finished, so this is tried again and again. */
static void add_helpers(struct pz_player *player)
{
    size_t cores = count_cores();
    size_t most = most_threads(player);
    pthread_mutex_lock(&player->lock);
    player->unclaimed = pz_max(player->unclaimed, player->next);
    while (player->threads < most && player->unclaimed < player->reader->entries.count &&
           add_helper(player, cores))
        player->threads++;
    pthread_mutex_unlock(&player->lock);
}

void pz_player_allow_helpers(struct pz_player *player)
{
    player->may_have_helpers = true;
    player->threads = 1;
    pthread_mutex_init(&player->lock, NULL);
    pthread_cond_init(&player->has_room, NULL);
    pthread_cond_init(&player->has_result, NULL);
    add_to(&busy_threads, 1);
}

static bool play_alone(struct pz_player *player, size_t until)
{
    struct pz_reader *reader = player->reader;
    for (; player->next < until; player->next++) {
        if (player->skipping && pz_skipping_skip(player->skipping, player->replay, player->next))
            continue;
        struct pz_block block;
        if (!load(player, player->next, reader->buffer, &block, &reader->damaged))
            return false;
        pz_replay_block(player->replay, &block);
    }
    return true;
}

/* Plays as much of a run as has been done ahead. Returns false if it was a part, and of no use. */
static bool take_result(struct pz_player *player, struct pz_run *run)
{
    if (run->is_part) {
        bool is_joined = pz_part_join(player->replay, &run->part);
        add_to(is_joined ? &pz_player_counts.parts_joined : &pz_player_counts.parts_refused, 1);
        if (!is_joined)
            return false;
    } else {
        for (size_t at = 0; at < run->reached - run->from; at++)
            pz_replay_block(player->replay, &run->blocks[at]);
    }
    player->reader->damaged |= run->is_damaged;
    player->next = run->reached;
    return true;
}

static void free_part(struct pz_run *run)
{
    if (run->is_part)
        pz_part_free(&run->part);
    add_to(&part_bytes, -run->bytes);
}

/* Plays the first run, which is done. The lock is held, except for the playing. */
static bool play_first(struct pz_player *player)
{
    struct pz_run *run = player->first;
    pthread_mutex_unlock(&player->lock);
    bool is_taken = take_result(player, run);
    free_part(run);
    bool ok = play_alone(player, run->to);
    pthread_mutex_lock(&player->lock);
    if (!is_taken)
        player->refused++;
    else if (run->is_part)
        player->joined++;
    player->first = run->next;
    player->runs--;
    run->next = player->spare;
    player->spare = run;
    pthread_cond_broadcast(&player->has_room);
    return ok;
}

/* Does one thing toward playing the next block. The lock is held, except while that is done. */
static bool advance(struct pz_player *player)
{
    if (player->first && player->first->from == player->next) {
        if (player->first->is_done)
            return play_first(player);
        if (!work_ahead(player))
            pthread_cond_wait(&player->has_result, &player->lock);
        return true;
    }
    player->unclaimed = pz_max(player->unclaimed, player->next);
    if (is_needed(player, player->next) && work_ahead(player))
        return true;
    player->unclaimed = pz_max(player->unclaimed, player->next + 1);
    pthread_mutex_unlock(&player->lock);
    bool ok = play_alone(player, player->next + 1);
    pthread_mutex_lock(&player->lock);
    return ok;
}

bool pz_player_play(struct pz_player *player, size_t until)
{
    if (!player->may_have_helpers)
        return play_alone(player, until);
    add_helpers(player);
    if (!player->helpers.count && !pz_player_settings.part_blocks)
        return play_alone(player, until);
    bool ok = true;
    pthread_mutex_lock(&player->lock);
    while (ok && player->next < until && !player->replay->out_of_memory)
        ok = advance(player);
    pthread_mutex_unlock(&player->lock);
    return ok;
}

static void free_runs(struct pz_run *run)
{
    while (run) {
        struct pz_run *next = run->next;
        free(run);
        run = next;
    }
}

void pz_player_stop(struct pz_player *player)
{
    pthread_mutex_lock(&player->lock);
    player->is_stopping = true;
    pthread_cond_broadcast(&player->has_room);
    pthread_mutex_unlock(&player->lock);
    for (size_t at = 0; at < player->helpers.count; at++)
        pthread_join(pz_vector_at(&player->helpers, pthread_t, at), NULL);
    pz_vector_free(&player->helpers);
    for (struct pz_run *run = player->first; run; run = run->next)
        free_part(run);
    free_runs(player->first);
    free_runs(player->spare);
    pthread_mutex_destroy(&player->lock);
    pthread_cond_destroy(&player->has_room);
    pthread_cond_destroy(&player->has_result);
    add_to(&busy_threads, SIZE_MAX);
}
