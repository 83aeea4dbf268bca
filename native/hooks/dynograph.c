/* DynoGraph's regions. In a recording each is a call, whose tags hold all that its line does. Those
 * that are not the program's own are JSON text, under keys that start with "region.". */

#include <hooks_c.h>
#include <math.h>
#include <pthread.h>

#include "api/api.h"
#include "events/event.h"
#include "hooks/lines.h"
#include "hooks/region_events.h"
#include "hooks/team.h"
#include "record/base/simulator_config.h"
#include "record/calls/simulator.h"
#include "support/text.h"

/* This identifies a region to the simulator. It cannot be taken for a zone's key, which is even. */
enum { REGION_KEY = 1 };

/* An attribute or a statistic that the program has set. */
struct setting {
    char *key;
    struct pz_value value; /* It owns its text. */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* The open region, of which there is at most one. `lock` guards it. */
static struct {
    char *name;     /* NULL between regions */
    size_t ignored; /* regions that began inside it, or with no name, and have yet to end */
    pz_call call;
    int64_t start_ns;
    size_t threads;
    int64_t trial;
    struct pz_vector attrs; /* These last until they are set again. */
    struct pz_vector stats; /* These last until the region ends. */
    struct pz_fields line;
} region;

/* The graph edges that each OpenMP thread has traversed. They are updated atomically, without the
 * lock, and each count has a cache line of its own. */
static struct {
    struct {
        _Alignas(64) uint64_t count;
    } by_thread[PZ_MOST_TEAM_THREADS];
    size_t threads; /* one more than the highest thread number that has counted any */
} edges;

static void free_setting(struct setting *setting)
{
    free(setting->key);
    free((void *)(uintptr_t)setting->value.text);
}

static struct setting *find_setting(struct pz_vector *settings, const char *key)
{
    for (size_t at = 0; at < settings->count; at++) {
        struct setting *setting = &pz_vector_at(settings, struct setting, at);
        if (!strcmp(setting->key, key))
            return setting;
    }
    return NULL;
}

/* Stores a copy, in place of any setting of that key. Without memory, it changes nothing. */
static void store_setting(struct pz_vector *settings, const char *key, struct pz_value value)
{
    struct setting copy = {strdup(key), value};
    copy.value.text = value.text ? strdup(value.text) : NULL;
    if (!copy.key || (value.text && !copy.value.text)) {
        free_setting(&copy);
        return;
    }
    struct setting *place = find_setting(settings, key);
    if (place)
        free_setting(place);
    else
        place = pz_vector_push(settings, struct setting);
    if (place)
        *place = copy;
    else
        free_setting(&copy);
}

static void set(struct pz_vector *settings, const char *key, struct pz_value value)
{
    bool is_attr = settings == &region.attrs;
    if (!pz_is_pair_given(key, value, is_attr ? "hooks_set_attr" : "hooks_set_stat"))
        return;
    pthread_mutex_lock(&lock);
    store_setting(settings, key, value);
    if (is_attr && !strcmp(key, "trial") && (value.type == PZ_INT || value.type == PZ_UINT))
        region.trial = (int64_t)value.bits;
    pthread_mutex_unlock(&lock);
    if (is_attr)
        pz_set_attr_value(key, value);
}

void hooks_set_attr_i64(const char *key, int64_t value)
{
    set(&region.attrs, key, pz_whole_value(PZ_INT, (uint64_t)value));
}
void hooks_set_attr_u64(const char *key, uint64_t value)
{
    set(&region.attrs, key, pz_whole_value(PZ_UINT, value));
}
void hooks_set_attr_f64(const char *key, double value)
{
    set(&region.attrs, key, pz_float_value(value));
}
void hooks_set_attr_str(const char *key, const char *value)
{
    set(&region.attrs, key, pz_text_value(value));
}
void hooks_set_stat_i64(const char *key, int64_t value)
{
    set(&region.stats, key, pz_whole_value(PZ_INT, (uint64_t)value));
}
void hooks_set_stat_u64(const char *key, uint64_t value)
{
    set(&region.stats, key, pz_whole_value(PZ_UINT, value));
}
void hooks_set_stat_f64(const char *key, double value)
{
    set(&region.stats, key, pz_float_value(value));
}
void hooks_set_stat_str(const char *key, const char *value)
{
    set(&region.stats, key, pz_text_value(value));
}

void hooks_traverse_edges(uint64_t count)
{
    size_t thread = pz_team_member();
    __atomic_fetch_add(&edges.by_thread[thread].count, count, __ATOMIC_RELAXED);
    /* This is an atomic maximum. An exchange that fails reloads `known`. */
    size_t known = pz_load(&edges.threads);
    while (pz_unlikely(known <= thread)) {
        if (__atomic_compare_exchange_n(&edges.threads, &known, thread + 1, true, __ATOMIC_RELAXED,
                                        __ATOMIC_RELAXED))
            break;
    }
}

static void reset_edges(void)
{
    for (size_t thread = 0; thread < pz_load(&edges.threads); thread++)
        pz_store(&edges.by_thread[thread].count, 0);
    pz_store(&edges.threads, 0);
}

/* Makes `name` the open region's, unless it is bad or a region is open already. */
static bool open_region(const char *name)
{
    if (!pz_is_given(name, "hooks_region_begin", "name"))
        return false;
    if (region.name) {
        pz_complain("region '%.200s' began inside '%.200s', and is part of it: regions do not nest",
                    name, region.name);
        return false;
    }
    region.name = strdup(name);
    return region.name != NULL;
}

PZ_NOINLINE void hooks_region_begin(const char *name)
{
    pthread_mutex_lock(&lock);
    bool begun = open_region(name);
    if (begun) {
        region.threads = pz_team_size();
        reset_edges();
        region.call = pz_begin_flagged(name, PZ_ZONE_REGION);
        pz_region_events_start(region.trial, region.threads);
        region.start_ns = pz_now_ns();
    } else {
        region.ignored++;
    }
    const char *kept = region.name;
    pthread_mutex_unlock(&lock);
    if (begun && pz_simulator_wants(kept, true))
        pz_simulator_enter(kept, REGION_KEY);
}

/* Adds something that perfzone measured to the line, and to the call as a tag. */
static void add_measured(const char *key, const char *json)
{
    char tag[PZ_LABEL_BYTES + 8];
    pz_set_text(tag, "region.%s", key);
    pz_fields_put_json(&region.line, key, json);
    pz_tag_text(tag, json);
}

/* Adds the program's settings to the line and the call. JSON has null for NaN and infinity. */
static void add_settings(const struct pz_vector *settings)
{
    for (size_t at = 0; at < settings->count; at++) {
        const struct setting *setting = &pz_vector_at(settings, struct setting, at);
        double number;
        memcpy(&number, &setting->value.bits, sizeof number);
        bool is_null = setting->value.type == PZ_FLOAT && !isfinite(number);
        pz_fields_put_value(&region.line, setting->key,
                            is_null ? &(struct pz_value){0} : &setting->value);
        pz_tag_value(setting->key, PZ_TAG, setting->value);
    }
}

static void add_edges(void)
{
    struct pz_bytes array = {0};
    uint64_t total = 0;
    for (size_t thread = 0; thread < pz_max(region.threads, pz_load(&edges.threads)); thread++) {
        uint64_t count = pz_load(&edges.by_thread[thread].count);
        total += count;
        pz_add_bytes(&array, thread ? "," : "[", 1);
        pz_add_decimal(&array, count);
    }
    pz_add_literal(&array, "]");
    if (total) {
        add_measured("num_traversed_edges", pz_as_string(&array));
        pz_tag_value("num_traversed_edges", PZ_COUNT,
                     pz_whole_value(total > INT64_MAX ? PZ_UINT : PZ_INT, total));
    }
    pz_vector_free(&array.held);
}

/* What perfzone measured comes last, so that no setting of the program's can replace it. */
static void finish(int64_t end_ns)
{
    struct pz_bytes time = {0};
    struct pz_value name = pz_text_value(region.name);
    pz_region_events_stop();
    add_settings(&region.attrs);
    add_settings(&region.stats);
    pz_region_events_report(add_measured);
    add_edges();
    double time_ms = (double)(end_ns - region.start_ns) / 1e6;
    pz_add_json_value(&time, PZ_FLOAT, pz_float_value(time_ms).bits, NULL);
    add_measured("time_ms", pz_as_string(&time));
    pz_fields_put_value(&region.line, "region_name", &name);
    pz_end(region.call);

    struct pz_overhead overhead = pz_private_overhead_begin();
    pz_lines_add(&region.line);
    pz_fields_free(&region.line);
    pz_vector_free(&time.held);
    for (size_t at = 0; at < region.stats.count; at++)
        free_setting(&pz_vector_at(&region.stats, struct setting, at));
    region.stats.count = 0;
    free(region.name);
    region.name = NULL;
    pz_private_overhead_end(overhead);
}

PZ_NOINLINE void hooks_region_end(void)
{
    pthread_mutex_lock(&lock);
    if (region.ignored) {
        region.ignored--;
    } else if (region.name) {
        pz_simulator_leave(REGION_KEY, region.call.key_);
        finish(pz_now_ns());
    } else {
        pz_complain("hooks_region_end was called with no region open, and did nothing");
    }
    pthread_mutex_unlock(&lock);
}
