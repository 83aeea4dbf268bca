/* A libFuzzer harness for the assembled reader, for replay in parts and for skipping. `make fuzz`
 * builds and runs it. Whatever the records are, parts must give exactly what one replay does.
 *
 *     input   | options:8 | blocks in a part:8 | choice of calls:8 | piece | piece | ...
 *     piece   | what:8 | number:8 | words:8 | that many words
 *
 * The number of a block is its home, and that of a definition chooses its kind and id. */

#include <errno.h>

#include "format/checksum.h"
#include "replay/ancestry.h"
#include "replay/assembly.h"
#include "replay/focus.h"
#include "replay/period.h"
#include "replay/player.h"
#include "replay/routes.h"
#include "replay/snapshot.h"
#include "replay/summary_parts.h"
#include "replay/table.h"

enum { MAX_BLOCKS = 64, MOST_PLAYS = 4 };

enum option { BY_THREAD = 1, WINDOWED = 2, TASK_CALLS = 4, NARROWED = 8, TWO_CORES = 0xf0 };
enum piece { BLOCK, DEFINITION, SNAPSHOT, CUT_BLOCK, UNREADABLE_BLOCK, PIECES };

struct piece_of_input {
    enum piece what;
    const uint8_t *words; /* They are not aligned. */
    size_t count;
};

struct trial {
    unsigned options;
    size_t part_blocks;
    struct piece_of_input blocks[MAX_BLOCKS];
    struct pz_reader reader;
    struct pz_ids chosen;
};

static bool fetch(void *context, uint32_t number, struct pz_fetched *fetched)
{
    const struct piece_of_input *block = &((const struct trial *)context)->blocks[number];
    memcpy(fetched->records, block->words, block->count * 8);
    fetched->words = block->count;
    fetched->is_intact = block->what == BLOCK;
    errno = EIO;
    return block->what != UNREADABLE_BLOCK;
}

static void add_definition(struct pz_vector *words, unsigned number, struct piece_of_input piece)
{
    uint64_t *body =
        pz_words_begin(words, PZ_DEFINE_STRING + number % 8, number / 8, (piece.count + 1) * 8);
    memcpy(body, piece.words, piece.count * 8);
    body[piece.count] = pz_checksum(body, piece.count, body[-1]);
}

static struct pz_block_entry entry_of(struct piece_of_input piece, uint32_t number, unsigned home)
{
    uint64_t chunk[4] = {0};
    memcpy(chunk, piece.words, pz_min(sizeof chunk, piece.count * 8));
    return (struct pz_block_entry){.serial = number + 1,
                                   .begin_ns = chunk[3],
                                   .block = number,
                                   .home = home,
                                   .shared = pz_arg_of(chunk[0]) == PZ_SHARED_THREAD};
}

/* The definitions go through a second reader, as they do on their way into a pack. */
static void assemble(struct trial *trial, const uint8_t *at, const uint8_t *end)
{
    struct pz_parts parts = {.header.version = PZ_FORMAT_VERSION, .fetcher = {fetch, trial}};
    memcpy(parts.header.magic, PZ_FILE_MAGIC, sizeof parts.header.magic);
    parts.header.checksum = pz_header_checksum(&parts.header);
    struct pz_vector definitions = {0}, saved = {0};
    struct pz_block_entry entries[MAX_BLOCKS];
    uint32_t count = 0;
    while (end - at >= 3 && count < MAX_BLOCKS) {
        size_t room = (size_t)(end - at - 3) / 8;
        struct piece_of_input piece = {at[0] % PIECES, at + 3, pz_min(at[2], room)};
        if (piece.what == DEFINITION) {
            add_definition(&definitions, at[1], piece);
        } else if (piece.what == SNAPSHOT) {
            parts.snapshot = piece.words;
            parts.snapshot_words = piece.count;
        } else {
            entries[count] = entry_of(piece, count, at[1]);
            trial->blocks[count++] = piece;
        }
        at = piece.words + piece.count * 8;
    }

    struct pz_reader first;
    parts.definitions = definitions.items;
    parts.definition_words = definitions.count;
    if (pz_reader_assemble(&first, &parts) || !pz_reader_save_definitions(&first, &saved))
        abort();
    parts.definitions = saved.items;
    parts.definition_words = saved.count;
    if (pz_reader_assemble(&trial->reader, &parts) ||
        trial->reader.catalog.definitions.count != first.catalog.definitions.count)
        abort();
    for (uint32_t number = 0; number < count; number++)
        pz_reader_add_block(&trial->reader, entries[number]);
    pz_reader_close(&first);
    pz_vector_free(&definitions);
    pz_vector_free(&saved);
}

/* Leaves the replay for the caller to free. `splitting` and `skipping` may be NULL. */
static void play(struct trial *trial, struct pz_replay *replay, struct pz_sink *sink,
                 const struct pz_splitting *splitting, struct pz_skipping *skipping)
{
    struct pz_reader *reader = &trial->reader;
    pz_replay_init(replay, &reader->catalog, sink,
                   (struct pz_window){trial->options & WINDOWED ? 3000 : 0, UINT64_MAX});
    replay->shows_task_calls = trial->options & TASK_CALLS;
    if (trial->options & NARROWED && !sink->can_sift)
        replay->chosen = &trial->chosen;
    if (skipping) {
        pz_skipping_plan(skipping);
        pz_skipping_apply(skipping, replay);
    }
    reader->damaged = false;
    pz_snapshot_load(replay, &reader->snapshot);

    /* Starting a thread is slow, so few inputs do. */
    bool has_two_cores = splitting && (trial->options & TWO_CORES) == TWO_CORES;
    pz_player_settings.cores = has_two_cores ? 2 : 1;
    pz_player_settings.part_blocks = splitting ? trial->part_blocks : 0;
    struct pz_player player = {reader, replay, splitting, skipping};
    pz_player_allow_helpers(&player);
    pz_player_play(&player, reader->entries.count);
    pz_player_stop(&player);
    pz_replay_finish(replay);
}

static void add_open_calls(struct pz_vector *words, const struct pz_vector *calls)
{
    pz_words_add(words, calls->items, calls->count * sizeof(struct pz_left_open) / 8);
}

/* All that Python is told of a replay, besides what its sink has. */
static void describe(const struct trial *trial, const struct pz_replay *replay,
                     struct pz_vector *words)
{
    uint64_t facts[] = {replay->last_ns, replay->frames, replay->damaged || trial->reader.damaged};
    pz_words_add(words, facts, pz_length(facts));
    add_open_calls(words, &replay->waiting_at_end);
    for (size_t at = 0; at < replay->threads.count; at++) {
        const struct pz_replayed_thread *thread = pz_replay_thread_at(replay, at);
        uint64_t numbers[] = {thread->index, thread->tid, thread->exited, thread->name.count};
        pz_words_add(words, numbers, pz_length(numbers));
        pz_words_add(words, thread->known_sources, sizeof thread->known_sources / 8);
        add_open_calls(words, &thread->open_at_end);
    }
}

/* The summary in parts also takes its leaves in bulk. */
static void summarize(struct trial *trial, bool in_parts, struct pz_skipping *skipping,
                      struct pz_vector *words)
{
    struct pz_summary summary;
    struct pz_replay replay;
    pz_summary_init(&summary, &trial->reader.catalog, trial->options & BY_THREAD ? SIZE_MAX : 0);
    summary.sink.leaves = in_parts ? pz_summary_add_leaves : NULL;
    play(trial, &replay, &summary.sink, in_parts ? &pz_summary_splitting : NULL, skipping);
    pz_summary_save(&summary, words);
    describe(trial, &replay, words);
    pz_replay_free(&replay);
    pz_summary_free(&summary);
}

static void compare_summaries(struct trial *trial)
{
    struct pz_vector alone = {0}, in_parts = {0};
    summarize(trial, false, NULL, &alone);
    summarize(trial, true, NULL, &in_parts);
    if (alone.count != in_parts.count || memcmp(alone.items, in_parts.items, alone.count * 8))
        abort();
    pz_vector_free(&alone);
    pz_vector_free(&in_parts);
}

/* Returns a sum that does not depend on the routes' order. A damaged file's queries can go round
 * for ever, so they are left out. */
static uint64_t add_up_routes(struct trial *trial, const struct pz_splitting *splitting)
{
    struct pz_routes routes;
    struct pz_replay replay;
    pz_routes_init(&routes);
    pz_map_put(&routes.zones, 1, &routes);
    pz_map_put(&routes.query_zones, 2, &routes);
    for (uint32_t tag = 0; tag < PZ_ROUTE_TAGS; tag++)
        routes.keys[tag] = 4 + tag;
    play(trial, &replay, &routes.sink, splitting, NULL);
    uint64_t sum = 0;
    for (size_t at = 0; at < routes.table.routes.count; at++) {
        const struct pz_route *route = pz_vector_at(&routes.table.routes, struct pz_route *, at);
        uint64_t facts[] = {route->labels[PZ_ROUTE_NAME].size, route->totals.durations.total_ns,
                            route->totals.counts[PZ_ROUTE_ERRORS]};
        sum += pz_checksum(facts, pz_length(facts), 0);
    }
    pz_replay_free(&replay);
    pz_routes_free(&routes);
    return sum;
}

/* A file's times can lie, so skipping need only be safe here. */
static void play_skipping(struct trial *trial, struct pz_sink *sink,
                          const struct pz_interest *interest)
{
    struct pz_skipping skipping = {&trial->reader, interest};
    struct pz_replay replay;
    struct pz_ancestry ancestry;
    pz_ancestry_init(&ancestry, &skipping);
    for (int plays = 0; interest->needs_ancestors && plays < MOST_PLAYS; plays++) {
        play(trial, &replay, &ancestry.sink, NULL, &skipping);
        pz_replay_free(&replay);
        if (!pz_ancestry_needs_replay(&ancestry))
            break;
    }
    play(trial, &replay, sink, NULL, &skipping);
    pz_replay_free(&replay);
    pz_ancestry_free(&ancestry);
    pz_skipping_free(&skipping);
}

static void skip_every_way(struct trial *trial, unsigned choice)
{
    const struct pz_catalog *catalog = &trial->reader.catalog;
    struct pz_window span = {choice * 100, choice * 100 + 500};
    struct pz_interest in_chosen = {.calls = &trial->chosen, .needs_ancestors = true};

    struct pz_vector words = {0};
    struct pz_skipping skipping = {&trial->reader, &in_chosen};
    summarize(trial, true, &skipping, &words);
    pz_skipping_free(&skipping);
    pz_vector_free(&words);

    struct pz_table table;
    pz_table_init(&table, catalog);
    table.sink.only = table.sink.wanted = &trial->chosen;
    play_skipping(trial, &table.sink, &in_chosen);
    pz_table_free(&table);

    struct pz_period period;
    pz_period_init(&period, catalog, span, true);
    pz_map_put(&period.whole_zones, 1, &period);
    period.interest.needs_ancestors = true;
    play_skipping(trial, &period.sink, &period.interest);
    pz_period_free(&period);

    struct pz_focus focus;
    pz_focus_init(&focus, catalog);
    focus.choices = &(struct pz_choice){pz_call_id(1 + choice % 8, 24 + choice / 8), 0};
    focus.watches = &(struct pz_watch){{span.from_ns, span.to_ns, span.to_ns}, 0, 0};
    focus.choice_count = focus.watch_count = 1;
    pz_focus_find_interest(&focus);
    play_skipping(trial, &focus.summary.sink, &focus.interest);
    pz_focus_free(&focus);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 3)
        return 0;
    struct trial trial = {.options = data[0], .part_blocks = 1 + data[1] % 4};
    for (size_t word = PZ_HEADER_WORDS; word < 64; word += 1 + data[2] / 128)
        pz_ids_add(&trial.chosen, pz_call_id(1 + data[2] % 8, word));
    assemble(&trial, data + 3, data + size);
    compare_summaries(&trial);
    if (add_up_routes(&trial, NULL) != add_up_routes(&trial, &pz_routes_splitting))
        abort();
    skip_every_way(&trial, data[2]);
    pz_ids_free(&trial.chosen);
    pz_reader_close(&trial.reader);
    return 0;
}
