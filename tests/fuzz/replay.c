/* A libFuzzer harness for the reader, replay and every sink. `make fuzz` builds and runs it.
 *
 * Random bytes would never pass a checksum, so the input is cut into blocks, which get true headers
 * and checksums. Then some of the finished file's bytes may be overwritten.
 *
 *     input   | options:8 | length of the damage:8 | damage | piece | piece | ...
 *     piece   | what:8 | serial:8 | words:8 | that many words
 *     damage  | block:8 | offset:8 | new byte:8 | ...
 */

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "export/timeline.h"
#include "format/checksum.h"
#include "format/packed.h"
#include "replay/allocation_samples.h"
#include "replay/batches.h"
#include "replay/calls_above.h"
#include "replay/census.h"
#include "replay/close_ups.h"
#include "replay/excerpt.h"
#include "replay/focus.h"
#include "replay/fold.h"
#include "replay/frames.h"
#include "replay/kept_rows.h"
#include "replay/ledger.h"
#include "replay/legs.h"
#include "replay/period.h"
#include "replay/ranking.h"
#include "replay/reader.h"
#include "replay/routes.h"
#include "replay/runs.h"
#include "replay/snapshot.h"
#include "replay/table.h"
#include "slices/labels.h"
#include "slices/stream.h"
#include "slices/survey.h"

enum { MAX_BLOCKS = 6 };

/* Definitions stop at this word of block 0, which leaves room for the longest one. */
enum { DEFINITIONS_END = 7000 };

/* The bits of the input's first byte. BY_THREAD also switches between the modes of the other sinks,
 * CLOSED also shows task calls, and the bits from FORMAT up choose the format of the trace. */
enum option { CLOSED = 1, BY_THREAD = 2, WINDOWED = 4, CUT = 8, FORMAT = 16, PACKED = 128 };
enum piece { DEFINITION, HOME, COPY, SNAPSHOT, PIECES };

static uint64_t blocks[MAX_BLOCKS][PZ_BLOCK_WORDS];

struct input {
    const uint8_t *at, *end;
};

/* Returns 0 once the input has run out. */
static unsigned next_byte(struct input *input) { return input->at < input->end ? *input->at++ : 0; }

static size_t next_words(struct input *input, uint64_t *into)
{
    size_t wanted = next_byte(input);
    size_t words = pz_min(wanted, (size_t)(input->end - input->at) / 8);
    memcpy(into, input->at, words * 8);
    input->at += words * 8;
    return words;
}

/* Fills the blocks from the input's pieces, and returns how many blocks the file has. For a
 * definition, the serial byte chooses the kind and the id. A home block is sealed only if its
 * serial is odd. */
static uint32_t add_pieces(struct input *input)
{
    uint32_t count = 1;
    uint64_t *definition = blocks[0] + PZ_HEADER_WORDS;
    while (input->at < input->end && count < MAX_BLOCKS &&
           definition < blocks[0] + DEFINITIONS_END) {
        unsigned what = next_byte(input) % PIECES;
        unsigned serial = next_byte(input);
        if (what == DEFINITION) {
            size_t words = next_words(input, definition + 1);
            *definition = pz_long(PZ_DEFINE_STRING + serial % 8, words + 2, serial / 8 % 4);
            definition[words + 1] = pz_checksum(definition + 1, words, *definition);
            definition += words + 2;
            continue;
        }
        uint64_t *block = blocks[count];
        size_t words = next_words(input, block + PZ_HEADER_WORDS);
        *(struct pz_block_header *)block = (struct pz_block_header){
            .magic = PZ_BLOCK_MAGIC,
            .kind = what == SNAPSHOT ? PZ_BLOCK_SNAPSHOT : PZ_BLOCK_EVENTS,
            .serial = serial,
            .home = what == HOME ? count : 0,
        };
        if (what != HOME || serial % 2)
            pz_seal(block, PZ_HEADER_WORDS + words, what == SNAPSHOT ? 1 : serial);
        count++;
    }
    return count;
}

/* Returns the size in bytes. No piece fills its block, so there is room for the prefix. */
static size_t pack(uint32_t count)
{
    struct pz_packed_prefix prefix;
    size_t bytes = pz_pack(blocks[0], count, &prefix);
    memmove((char *)blocks + sizeof prefix, blocks, bytes);
    memcpy(blocks, &prefix, sizeof prefix);
    return sizeof prefix + bytes;
}

/* Makes the file in `blocks`, and returns its size in bytes. */
static size_t build_file(struct input input, unsigned options)
{
    size_t damage_bytes = next_byte(&input) % 16;
    struct input damage = {input.at,
                           input.at + pz_min(damage_bytes, (size_t)(input.end - input.at))};
    input.at = damage.end;
    memset(blocks, 0, sizeof blocks);
    uint32_t count = add_pieces(&input);

    struct pz_file_header *header = (struct pz_file_header *)blocks[0];
    memcpy(header->magic, PZ_FILE_MAGIC, sizeof header->magic);
    header->version = PZ_FORMAT_VERSION;
    header->checksum = pz_header_checksum(header);
    header->running.blocks = header->final.blocks = count;
    header->stop_ns = options & CLOSED;
    header->final_checksum = pz_final_checksum(header);
    while (damage.at < damage.end) {
        uint8_t *block = (uint8_t *)blocks[next_byte(&damage) % count];
        uint8_t *byte = block + next_byte(&damage);
        *byte = (uint8_t)next_byte(&damage);
    }
    if (options & PACKED)
        return pack(count) - (options & CUT ? options : 0);
    if (options & CUT) /* Only the first few bytes of the last block are left. */
        return (count - 1) * sizeof *blocks + options;
    return count * sizeof *blocks;
}

static void play(struct pz_reader *reader, struct pz_replay *replay, size_t from)
{
    struct pz_block block;
    for (; from < reader->entries.count && pz_reader_block(reader, from, &block); from++)
        pz_replay_block(replay, &block);
}

/* Replays a snapshot, and then the blocks from index `from` on. */
static void replay_into(struct pz_replay *replay, struct pz_reader *reader, struct pz_sink *sink,
                        unsigned options, const struct pz_vector *snapshot, size_t from)
{
    struct pz_window window = {options & WINDOWED ? 1000 : 0, UINT64_MAX};
    pz_replay_init(replay, &reader->catalog, sink, window);
    replay->shows_task_calls = options & CLOSED;
    pz_snapshot_load(replay, snapshot);
    play(reader, replay, from);
    pz_replay_finish(replay);
}

static void read_into(struct pz_reader *reader, struct pz_sink *sink, unsigned options,
                      const struct pz_vector *snapshot, size_t from)
{
    struct pz_replay replay;
    replay_into(&replay, reader, sink, options, snapshot, from);
    pz_replay_free(&replay);
}

static bool discard(struct pz_trace *trace, uint64_t track, const struct pz_bytes *bytes)
{
    return true;
}

static int64_t list_name(struct pz_trace *trace, struct pz_label name) { return 0; }

static void export(struct pz_reader *reader, unsigned options, const struct pz_vector *snapshot,
                   size_t from)
{
    const struct pz_trace_format *formats[] = {&pz_chrome, &pz_perfetto, &pz_speedscope};
    struct pz_trace trace = {formats[options / FORMAT % 3], .next_number = 1, .write = discard,
                             .list_name = list_name};
    struct pz_replay first;
    struct pz_timeline timeline;
    pz_timeline_init(&timeline, &reader->catalog);
    timeline.args.events[timeline.args.event_count++] = (struct pz_shown_event){{"e", 1}, 1, 2};
    replay_into(&first, reader, &timeline.sink, options, snapshot, from);
    pz_timeline_start(&timeline, &first, &trace, (struct pz_label){"p", 1});
    pz_timeline_add_frames(&timeline, reader, (struct pz_window){0, UINT64_MAX});
    read_into(reader, &timeline.sink, options, snapshot, from);
    pz_timeline_free(&timeline);
    pz_replay_free(&first);
}

static void read_frames_and_excerpts(struct pz_reader *reader, unsigned options,
                                     const struct pz_vector *snapshot, size_t from)
{
    struct pz_vector starts = {0};
    struct pz_frames frames;
    struct pz_frame_report report = {0};
    pz_reader_frames(reader, &starts);
    pz_frames_init(&frames, &reader->catalog, options & BY_THREAD);
    for (size_t at = 0; at < starts.count; at++)
        pz_frames_add(&frames, pz_vector_at(&starts, struct pz_frame_record, at));
    pz_frames_choose(&frames, (struct pz_window){0, UINT64_MAX}, SIZE_MAX);
    read_into(reader, &frames.sink, options, snapshot, from);
    pz_frames_report(&frames, &report);
    pz_frame_report_free(&report);
    pz_frames_free(&frames);
    export(reader, options, snapshot, from);
    pz_vector_free(&starts);

    struct pz_excerpt excerpt;
    pz_excerpt_init(&excerpt);
    excerpt.span.to_ns = options & BY_THREAD ? 100 : 0;
    if (!excerpt.span.to_ns)
        pz_ids_add(&excerpt.ids, pz_call_id(2, PZ_HEADER_WORDS + 7)); /* the block's first call */
    read_into(reader, &excerpt.sink, options, snapshot, from);
    pz_ids_free(&excerpt.ids);

    struct pz_ranking ranking;
    pz_ranking_init(&ranking, 1);
    pz_map_put(&ranking.zones, 1, &ranking);
    read_into(reader, &ranking.sink, options, snapshot, from);
    pz_ranking_free(&ranking);
}

static void read_chosen_calls(struct pz_reader *reader, unsigned options,
                              const struct pz_vector *snapshot, size_t from)
{
    struct pz_period period;
    pz_period_init(&period, &reader->catalog, (struct pz_window){20, 2000}, true);
    pz_map_put(&period.whole_zones, 1, &period);
    read_into(reader, &period.sink, options, snapshot, from);
    if (pz_period_needs_replay(&period))
        read_into(reader, &period.sink, options, snapshot, from);

    struct pz_table table;
    pz_table_init(&table, &reader->catalog);
    table.sink.only = &period.ids;
    read_into(reader, &table.sink, options, snapshot, from);
    pz_table_free(&table);
    pz_period_free(&period);

    struct pz_kept_rows kept = {0};
    pz_summary_init(&kept.summary, &reader->catalog, 0);
    pz_kept_rows_enable(&kept);
    read_into(reader, &kept.summary.sink, options, snapshot, from);
    pz_kept_rows_free(&kept);
}

/* The quotas are tiny, so that the samples are thinned. */
static void take_census(struct pz_reader *reader, unsigned options,
                        const struct pz_vector *snapshot, size_t from)
{
    static const struct pz_event_slots slots = {0, -1};
    struct pz_census census;
    pz_census_init(&census);
    census.subject_count = 2;
    census.subjects[0].is_request = census.by_group = census.by_thread = true;
    census.per_tag = options & BY_THREAD;
    census.event_count = reader->catalog.events > 0;
    census.quota = (struct pz_quota){.calls = 4, .slowest = 1};
    census.first_calls = 1;
    census.catalog = &reader->catalog;
    census.slots = &slots;
    for (uint32_t key = 0; key < PZ_KEY_USES; key++)
        census.tracking.keys[key] = key;
    for (uint32_t zone = 1; zone <= 2; zone++)
        pz_map_put(&census.subjects_by_zone, zone, &census.subjects[zone - 1]);
    pz_census_start(&census);
    pz_census_begin_file(&census);
    read_into(reader, &census.sink, options, snapshot, from);
    pz_census_close(&census);

    struct pz_ids picked = {0};
    const struct pz_vector *picks = &census.subjects[0].chosen->picks;
    for (size_t at = 0; at < picks->count; at++)
        pz_ids_add(&picked, pz_vector_at(picks, struct pz_pick, at).id);
    struct pz_calls_above above;
    pz_calls_above_init(&above, &picked);
    read_into(reader, &above.sink, options, snapshot, from);
    pz_calls_above_needs_replay(&above);
    pz_ids_free(&picked);
    pz_census_free(&census);
}

/* Empties a table, as Python does by taking its arrays. */
static void empty_table(struct pz_table *table)
{
    table->rows.count = table->cells.count = table->spawner_cells.count = 0;
    table->tasks.count = table->launches.count = table->text.count = table->text_ends.count = 0;
    table->attribute_sets.count = table->row_count = 0;
}

static void read_in_batches(struct pz_reader *reader, const struct pz_vector *snapshot, size_t from)
{
    struct pz_batches batches;
    pz_batches_init(&batches, &reader->catalog);
    pz_batches_take_leaves(&batches);
    struct pz_replay replay;
    pz_replay_init(&replay, &reader->catalog, &batches.within.sink,
                   (struct pz_window){0, UINT64_MAX});
    pz_snapshot_load(&replay, snapshot);
    struct pz_block block;
    for (; from < reader->entries.count && pz_reader_block(reader, from, &block); from++) {
        pz_replay_block(&replay, &block);
        pz_batches_cut(&batches);
        empty_table(&batches.within);
        empty_table(&batches.carried);
    }
    pz_replay_finish(&replay);
    if (batches.open.count || batches.within.open_rows) /* Every call must have ended. */
        abort();
    pz_replay_free(&replay);
    pz_batches_free(&batches);
}

static int ask(struct pz_classifier *classifier, struct pz_own_value value)
{
    return 2 + value.size % 2;
}

static bool take_batch(struct pz_stream *stream) { return true; }

static void read_slices(struct pz_reader *reader, unsigned options,
                        const struct pz_vector *snapshot, size_t from)
{
    static const uint8_t roles[] = {0xff, 0xff, PZ_ZONE_HAS_VALUES | PZ_ZONE_HAS_TAGS, 0xff};
    struct pz_subject tag = {PZ_OF_TAG, roles, sizeof roles, .key = 1, .has_gifts = true};
    struct pz_subject field = {PZ_OF_FIELD, roles, sizeof roles, .field = 11, .lost_field = 12};
    struct pz_classifier classifier = {
        .number_labels = (uint8_t[]){PZ_ASK}, .text_label = PZ_ASK, .ask = ask};
    struct pz_spill spill = {0};

    struct pz_tally tally = {0};
    struct pz_survey survey;
    pz_survey_init(&survey, &reader->catalog, tag, &spill);
    survey.tally = &tally;
    read_into(reader, &survey.tracker.gift_sink, options, snapshot, from);
    do
        read_into(reader, &survey.tracker.sink, options, snapshot, from);
    while (pz_survey_needs_replay(&survey));
    pz_survey_free(&survey);
    pz_tally_free(&tally);

    struct pz_labels labels;
    pz_labels_init(&labels, &reader->catalog, options & BY_THREAD ? field : tag, tag, &spill);
    labels.classifier = &classifier;
    labels.lists_ids = labels.grows_trees = true;
    read_into(reader, &labels.marker.sink, options, snapshot, from);
    do
        read_into(reader, &labels.sorter.sink, options, snapshot, from);
    while (pz_labels_need_replay(&labels));
    pz_labels_free(&labels);

    struct pz_stream stream;
    pz_stream_init(&stream, &reader->catalog, tag, &spill);
    stream.classifier = &classifier;
    stream.take = take_batch;
    read_into(reader, &stream.tracker.sink, options, snapshot, from);
    pz_stream_free(&stream);
    pz_classifier_free(&classifier);
    pz_spill_free(&spill);
}

static void read_every_way(struct pz_reader *reader, unsigned options,
                           const struct pz_vector *snapshot, size_t from)
{
    struct pz_summary summary;
    pz_summary_init(&summary, &reader->catalog, options & BY_THREAD ? SIZE_MAX : 0);
    read_into(reader, &summary.sink, options, snapshot, from);
    pz_summary_free(&summary);

    struct pz_table table;
    pz_table_init(&table, &reader->catalog);
    read_into(reader, &table.sink, options, snapshot, from);
    pz_table_free(&table);
    read_in_batches(reader, snapshot, from);

    /* Any word of the first blocks may be where a call begins. */
    static struct pz_choice choices[2 * 64];
    static const struct pz_watch watches[] = {{{15, 2100, 2100}, 1, 0}, {{30, 40, 2100}, 2, 1}};
    for (size_t at = 0; at < pz_length(choices); at++)
        choices[at] = (struct pz_choice){pz_call_id(1 + at / 64, PZ_HEADER_WORDS + at % 64),
                                         (int64_t)at % 3, at % 5};
    struct pz_focus focus;
    pz_focus_init(&focus, &reader->catalog);
    focus.choices = choices;
    focus.choice_count = pz_length(choices);
    focus.watches = watches;
    focus.watch_count = pz_length(watches);
    read_into(reader, &focus.summary.sink, options, snapshot, from);
    pz_focus_free(&focus);

    static const struct pz_run_span spans[] = {{{15, 2100, 2100}, 10}, {{30, 40, 2100}, 0}};
    struct pz_runs runs;
    pz_runs_init(&runs, &reader->catalog);
    runs.spans = spans;
    runs.span_count = pz_length(spans);
    runs.sweep_at = 2;
    for (uint32_t zone = 0; zone < 4; zone++)
        pz_map_put(&runs.zones, zone, &runs);
    read_into(reader, &runs.sink, options, snapshot, from);
    pz_runs_finish(&runs);
    pz_runs_free(&runs);

    const struct pz_close_up list[] = {{1, 15, 2100, 2100, choices[0].call, 2, 1, false},
                                       {1, 30, 40, 2100, choices[2].call, 1, 2, false},
                                       {8, 0, 9000, 9000, 0, 0, 3, true}};
    struct pz_close_ups close_ups;
    struct pz_vector tallies = {0}, kept = {0};
    if (pz_close_ups_init(&close_ups, &reader->catalog, list, pz_length(list))) {
        for (int play = 0; play < 2; play++) {
            pz_close_ups_restart(&close_ups);
            read_into(reader, &close_ups.sink, options, snapshot, from);
        }
        pz_close_ups_report(&close_ups, &tallies, &kept);
    }
    pz_close_ups_free(&close_ups);
    pz_vector_free(&tallies);
    pz_vector_free(&kept);

    struct pz_legs legs;
    pz_legs_init(&legs, &reader->catalog, true);
    for (size_t at = 0; at < pz_length(choices); at++)
        pz_ids_add(&legs.calls, choices[at].call);
    read_into(reader, &legs.sink, options, snapshot, from);
    pz_legs_free(&legs);

    struct pz_allocation_samples samples;
    pz_allocation_samples_init(&samples);
    samples.kinds_anywhere = options & BY_THREAD ? UINT32_MAX : 0;
    pz_ids_add(&samples.calls, 1); /* This is the id of a row in the seeds' snapshot. */
    for (size_t at = 0; at < pz_length(choices); at++)
        pz_ids_add(&samples.calls, choices[at].call);
    read_into(reader, &samples.sink, options, snapshot, from);
    pz_allocation_samples_free(&samples);

    struct pz_routes routes;
    pz_routes_init(&routes);
    pz_map_put(&routes.zones, 1, &routes);
    pz_map_put(&routes.query_zones, 2, &routes);
    for (uint32_t tag = 0; tag < PZ_ROUTE_TAGS; tag++)
        routes.keys[tag] = tag;
    do
        read_into(reader, &routes.sink, options, snapshot, from);
    while (pz_routes_need_replay(&routes));
    pz_routes_free(&routes);
    read_frames_and_excerpts(reader, options, snapshot, from);
    read_chosen_calls(reader, options, snapshot, from);
    read_slices(reader, options, snapshot, from);
    take_census(reader, options, snapshot, from);
}

/* Does what the recorder does at its size limit: aggregates the first block, and goes on from the
 * snapshot. */
static void aggregate_and_read(struct pz_reader *reader, unsigned options)
{
    struct pz_slowest slowest;
    struct pz_replay replay;
    struct pz_block block;
    struct pz_vector snapshot = {0};
    pz_slowest_init(&slowest, &reader->catalog, 512);
    pz_replay_init(&replay, &reader->catalog, &slowest.summary.sink,
                   (struct pz_window){0, UINT64_MAX});
    if (reader->entries.count && pz_reader_block(reader, 0, &block))
        pz_replay_block(&replay, &block);
    if (pz_snapshot_save(&replay, &slowest, 1, &snapshot))
        read_every_way(reader, options, &snapshot, 1);
    play(reader, &replay, 1);
    pz_snapshot_save(&replay, &slowest, 2, &snapshot);
    pz_vector_free(&snapshot);
    pz_replay_free(&replay);
    pz_slowest_free(&slowest);
}

/* Adds rows up twice, takes them away once, and then does the same with damaged ones. */
static void use_rows(struct pz_bytes *rows, unsigned options)
{
    static const int32_t numbers[64] = {0, 1, -1, 2};
    struct pz_renumbering renumbering = {numbers, pz_length(numbers)};
    struct pz_ledger ledger = {0};
    struct pz_bytes written = {0};
    uint8_t *bytes = rows->held.items;
    for (int turn = 0; turn < 6 && rows->held.count; turn++) {
        if (turn == 3)
            bytes[options % rows->held.count] ^= (uint8_t)(rows->held.count | 1);
        struct pz_varints from = {.at = bytes, .end = bytes + rows->held.count};
        pz_ledger_add(&ledger, from, renumbering, renumbering, turn % 3 == 2);
        pz_ledger_write(&ledger, &written);
    }
    pz_vector_free(&written.held);
    pz_ledger_free(&ledger);
}

/* Does what the compactor does: folds the block at `from`, and goes on from the checkpoint. The
 * first few strings stand for those of a service. */
static void fold_from(struct pz_reader *reader, unsigned options, const struct pz_vector *snapshot,
                      size_t from)
{
    struct pz_lineage lineage;
    pz_lineage_init(&lineage, &reader->catalog, 0);
    lineage.names = (struct pz_service_names){{0, 3}, 2, {{2, 1, 3, 4}, {1, 2, 3, 4}}};
    lineage.keys[0] = 2;
    lineage.keys[1] = 1;
    read_into(reader, &lineage.sink, CLOSED, snapshot, from);
    pz_lineage_resolve(&lineage);

    struct pz_fold fold;
    struct pz_replay replay;
    struct pz_block block;
    struct pz_map serials = {0};
    struct pz_vector checkpoint = {0};
    pz_fold_init(&fold, &reader->catalog, &lineage.names, &lineage, false);
    pz_replay_init(&replay, &reader->catalog, &fold.slowest.summary.sink,
                   (struct pz_window){0, UINT64_MAX});
    replay.max_strays = 2;
    pz_snapshot_load(&replay, snapshot);
    bool has_block = from < reader->entries.count && pz_reader_block(reader, from, &block);
    if (has_block) {
        pz_map_put(&serials, block.serial, &serials);
        pz_replay_block(&replay, &block);
    }
    bool is_saved = pz_snapshot_save(&replay, &fold.slowest, from, &checkpoint) &&
                    pz_lineage_save(&lineage, &replay, &serials, &checkpoint);
    if (options & BY_THREAD ? pz_fold_write_cumulative(&fold) : pz_fold_write(&fold))
        for (size_t at = 0; at < fold.minutes.count; at++)
            use_rows(&pz_vector_at(&fold.minutes, struct pz_folded_minute, at).rows, options);
    if (is_saved && has_block)
        fold_from(reader, options, &checkpoint, from + 1);
    pz_vector_free(&checkpoint);
    pz_map_free(&serials);
    pz_replay_free(&replay);
    pz_fold_free(&fold);
    pz_lineage_free(&lineage);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static int fd;
    static char path[32];
    if (!fd) {
        fd = memfd_create("recording", 0);
        sprintf(path, "/proc/self/fd/%d", fd);
    }
    struct input input = {data, data + size};
    unsigned options = next_byte(&input);
    size_t bytes = build_file(input, options);
    if (pwrite(fd, blocks, bytes, 0) != (ssize_t)bytes || ftruncate(fd, (off_t)bytes))
        abort();

    struct pz_reader reader;
    if (pz_reader_open(&reader, path) == PZ_READ_OK) {
        read_every_way(&reader, options, &reader.snapshot, 0);
        aggregate_and_read(&reader, options);
        fold_from(&reader, options, &reader.snapshot, 0);
    }
    pz_reader_close(&reader);
    return 0;
}
