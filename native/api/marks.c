/* The functions of perfzone.h for tags, attributes, thread names, and starting and stopping. The
 * zones themselves are in record/calls/calls.c. */

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "api/api.h"
#include "record/base/generation.h"
#include "record/base/settings.h"
#include "record/base/text.h"
#include "support/system.h"

void pz_complain(const char *format, ...)
{
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    pz_private_warn(message);
}

bool pz_is_given(const char *text, const char *function, const char *what)
{
    if (text && *text)
        return true;
    pz_complain("%s was given a null or empty %s, and did nothing", function, what);
    return false;
}

bool pz_is_pair_given(const char *key, struct pz_value value, const char *function)
{
    if (!pz_is_given(key, function, "key"))
        return false;
    if (value.type == PZ_NONE)
        return pz_is_given(NULL, function, "text");
    return true;
}

struct pz_value pz_float_value(double number)
{
    struct pz_value value = {.type = PZ_FLOAT};
    memcpy(&value.bits, &number, sizeof number);
    return value;
}

struct pz_value pz_text_value(const char *text)
{
    return text ? (struct pz_value){0, PZ_TEXT, strlen(text), text} : (struct pz_value){0};
}

struct pz_value pz_whole_value(enum pz_value_type type, uint64_t bits)
{
    return (struct pz_value){.type = type, .bits = bits};
}

void pz_tag_value(const char *key, enum pz_kind kind, struct pz_value value)
{
    const char *function = kind == PZ_TAG ? "pz_tag" : "pz_count";
    if (!(pz_load(&pz_generation) & PZ_GENERATION_RECORDING))
        return;
    if (!pz_is_pair_given(key, value, function))
        return;
    value.key = pz_private_string(pz_text_of(key));
    pz_private_annotate(kind, &value);
}

void pz_set_attr_value(const char *key, struct pz_value value)
{
    if (pz_is_given(key, "pz_set_attr", "key")) {
        value.key = pz_private_string(pz_text_of(key));
        pz_private_set_attr(&value);
    }
}

void pz_tag_int(const char *key, int64_t value)
{
    pz_tag_value(key, PZ_TAG, pz_whole_value(PZ_INT, (uint64_t)value));
}
void pz_tag_uint(const char *key, uint64_t value)
{
    pz_tag_value(key, PZ_TAG, pz_whole_value(value > INT64_MAX ? PZ_UINT : PZ_INT, value));
}
void pz_tag_float(const char *key, double value)
{
    pz_tag_value(key, PZ_TAG, pz_float_value(value));
}
void pz_tag_bool(const char *key, bool value)
{
    pz_tag_value(key, PZ_TAG, pz_whole_value(PZ_BOOL, value));
}
void pz_tag_text(const char *key, const char *value)
{
    pz_tag_value(key, PZ_TAG, pz_text_value(value));
}
void pz_count(const char *key, int64_t amount)
{
    pz_tag_value(key, PZ_COUNT, pz_whole_value(PZ_INT, (uint64_t)amount));
}

void pz_set_attr_int(const char *key, int64_t value)
{
    pz_set_attr_value(key, pz_whole_value(PZ_INT, (uint64_t)value));
}
void pz_set_attr_float(const char *key, double value)
{
    pz_set_attr_value(key, pz_float_value(value));
}
void pz_set_attr_bool(const char *key, bool value)
{
    pz_set_attr_value(key, pz_whole_value(PZ_BOOL, value));
}
void pz_set_attr_text(const char *key, const char *value)
{
    pz_set_attr_value(key, pz_text_value(value));
}
void pz_remove_attr(const char *key) { pz_set_attr_value(key, pz_text_value(NULL)); }

void pz_set_thread_name(const char *name)
{
    if (pz_is_given(name, __func__, "name"))
        pz_private_name_thread(pz_text_of(name));
}

void pz_set_enabled(pz_side side, bool enabled)
{
    if (side == PZ_GPU_ZONES)
        pz_private_set_gpu_enabled(enabled);
    else
        pz_private_set_enabled(enabled);
}

bool pz_is_enabled(pz_side side)
{
    return side == PZ_GPU_ZONES ? pz_private_is_gpu_enabled() : pz_private_is_enabled();
}

int64_t pz_now_ns(void) { return pz_system_monotonic_ns(); }

pz_call pz_begin_flagged(const char *name, uint32_t flags)
{
    if (!(pz_load(&pz_generation) & PZ_GENERATION_RECORDING))
        return (pz_call){0, 0};
    uint32_t zone = pz_private_zone(pz_text_of(name), "", 0, PZ_ZONE_NATIVE | flags);
    return pz_begin_site(&(pz_site){name, "", 0, zone, 0});
}

bool pz_start_with(const char *output, const char *events, struct pz_error *error)
{
    struct pz_option given[] = {
        {"PERFZONE_OUTPUT", output ? output : PZ_IN_MEMORY},
        {"PERFZONE_EVENTS", events},
    };
    struct pz_options options = {given, events ? 2 : 1, .rest_from_environment = true};
    return pz_private_start(&options, error);
}

/* pz_stop_recording stops only a recording that pz_start_recording began. */
static bool started_by_program;

int pz_start_recording(const char *directory, const char *events)
{
    struct pz_error error;
    if (pz_start_with(directory, events, &error)) {
        pz_store(&started_by_program, true);
        return 0;
    }
    if (error.number != EBUSY)
        pz_complain("not recording: %s", error.message);
    return error.number;
}

void pz_stop_recording(void)
{
    if (__atomic_exchange_n(&started_by_program, false, __ATOMIC_RELAXED))
        pz_private_stop();
}
