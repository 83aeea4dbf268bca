/* Writes trees of the average frame. The text matches ernie's column for column. */

#include "replay/frame_text.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

enum { LABEL_CELLS = 56, MS_CELLS = 13, PERCENT_CELLS = 11, INDENT = 2 };

static void add_string(struct pz_bytes *out, const char *text)
{
    pz_add_bytes(out, text, strlen(text));
}

static void add_spaces(struct pz_bytes *out, size_t count)
{
    while (count--)
        pz_add_literal(out, " ");
}

/* With no frames there is no mean, for which ernie's outputs have 0. */
static double ms_or_zero(double ms, size_t frames) { return frames ? ms : 0; }

/* Aligns a number at the right of a column. One that is missing is a dash. */
static void add_figure(struct pz_bytes *out, size_t cells, double number, int decimals,
                       const char *unit)
{
    char text[DBL_MAX_10_EXP + 16] = "-";
    if (!isnan(number))
        snprintf(text, sizeof text, "%.*f%s", decimals, number, unit);
    char *decimal_comma = strchr(text, ','); /* Some locales write one. */
    if (decimal_comma)
        *decimal_comma = '.';
    add_spaces(out, pz_sub_or_zero(cells, strlen(text)));
    add_string(out, text);
}

void pz_add_tree_heading(struct pz_bytes *out, const char *device, double ms, size_t frames)
{
    add_spaces(out, LABEL_CELLS);
    pz_add_literal(out, " Duration (ms)    Percent\n");
    add_string(out, device);
    pz_add_literal(out, " total");
    add_spaces(out, pz_sub_or_zero(LABEL_CELLS, strlen(device) + strlen(" total")));
    add_figure(out, MS_CELLS, ms_or_zero(ms, frames), 3, "");
    pz_add_literal(out, " (");
    pz_add_decimal(out, frames);
    pz_add_literal(out, " frames)\n");
}

/* Ends a line that has a label of so many cells. */
static void add_figures(struct pz_bytes *out, size_t cells, double ms, double percent)
{
    if (cells > LABEL_CELLS) {
        pz_add_literal(out, "\n");
        cells = 0;
    }
    add_spaces(out, LABEL_CELLS - cells);
    add_figure(out, MS_CELLS, ms, 3, "");
    add_figure(out, PERCENT_CELLS, percent, 2, "%");
    pz_add_literal(out, "\n");
}

void pz_add_row_line(struct pz_bytes *out, const char *label, size_t cells, double ms,
                     double percent)
{
    add_string(out, label);
    add_figures(out, cells, ms, percent);
}

/* Appends a name with escapes for its control characters, so that it cannot move the cursor or add
 * a line. Returns how many characters that took. */
static size_t add_printable(struct pz_bytes *out, const pz_row *row)
{
    struct pz_bytes valid = {0};
    pz_add_utf8(&valid, row->name, pz_row_name_size(row));
    out->failed |= valid.failed;
    const unsigned char *text = valid.held.items;
    size_t characters = 0;
    for (size_t at = 0; at < valid.held.count && !valid.failed; at++) {
        /* In UTF-8, the controls U+0080 to U+009F are 0xc2 and then their number. */
        bool is_high_control = text[at] == 0xc2 && text[at + 1] < 0xa0;
        if (is_high_control)
            at++;
        if (is_high_control || text[at] < ' ' || text[at] == 0x7f) {
            char escape[8];
            characters += (size_t)sprintf(escape, "\\x%02x", text[at]);
            add_string(out, escape);
            continue;
        }
        pz_add_bytes(out, &text[at], 1);
        bool continues_character = (text[at] & 0xc0) == 0x80;
        if (!continues_character)
            characters++;
    }
    pz_vector_free(&valid.held);
    return characters;
}

static void add_tree_text(struct pz_bytes *out, const char *device, const pz_frame_tree *tree)
{
    pz_add_tree_heading(out, device, tree->ms, tree->frames);
    for (size_t at = 0; at < tree->row_count; at++) {
        const pz_row *row = &tree->rows[at];
        size_t indent = INDENT * ((size_t)row->depth + 1);
        add_spaces(out, indent);
        size_t cells = indent + add_printable(out, row);
        add_figures(out, cells, row->ms, row->percent);
    }
    pz_add_literal(out, "\n");
}

void pz_add_trees_text(struct pz_bytes *out, const pz_frame_tree *cpu, const pz_frame_tree *gpu)
{
    add_tree_text(out, "GPU", gpu);
    add_tree_text(out, "CPU", cpu);
}

static void add_number(struct pz_bytes *out, double number)
{
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    pz_add_json_value(out, isfinite(number) ? PZ_FLOAT : PZ_NONE, bits, NULL);
}

/* Each node has a line, which is indented by its depth. */
static void add_tree_json(struct pz_bytes *out, const pz_frame_tree *tree)
{
    pz_add_literal(out, "{\"ms\": ");
    add_number(out, ms_or_zero(tree->ms, tree->frames));
    pz_add_literal(out, ", \"frames\": ");
    pz_add_decimal(out, tree->frames);
    pz_add_literal(out, ", \"zones\": [");
    for (size_t at = 0; at < tree->row_count; at++) {
        const pz_row *row = &tree->rows[at];
        pz_add_literal(out, "\n");
        add_spaces(out, INDENT * ((size_t)row->depth + 2));
        pz_add_literal(out, "{\"name\": \"");
        pz_add_json(out, row->name, pz_row_name_size(row));
        pz_add_literal(out, "\", \"ms\": ");
        add_number(out, row->ms);
        pz_add_literal(out, ", \"calls\": ");
        add_number(out, row->calls);
        pz_add_literal(out, ", \"percent\": ");
        add_number(out, row->percent);
        pz_add_literal(out, ", \"children\": [");

        bool is_last = at + 1 == tree->row_count;
        int next_depth = is_last ? 0 : row[1].depth;
        for (int depth = row->depth; depth >= next_depth; depth--)
            pz_add_literal(out, "]}");
        if (!is_last && !row->is_parent)
            pz_add_literal(out, ",");
    }
    pz_add_literal(out, "]}");
}

void pz_add_trees_json(struct pz_bytes *out, const pz_frame_tree *cpu, const pz_frame_tree *gpu)
{
    pz_add_literal(out, "{\n  \"cpu\": ");
    add_tree_json(out, cpu);
    pz_add_literal(out, ",\n  \"gpu\": ");
    add_tree_json(out, gpu);
    pz_add_literal(out, "\n}");
}
