/* Writes the regions' lines, and merges those of a job's ranks at exit. */
#include "hooks/lines.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "api/api.h"
#include "hooks/directory.h"
#include "support/launcher.h"
#include "support/text.h"

/* The regions' lock guards this. */
static struct {
    bool is_set_up, pretty;
    char path[PATH_MAX];  /* empty for standard output */
    char parts[PATH_MAX]; /* the directory of the ranks' files, if there are several */
    struct pz_launcher job;
    pid_t pid;
} lines;

/* The file is opened each time, as the program may close descriptors or fork. */
static bool append(const char *path, const struct pz_bytes *bytes)
{
    FILE *file = *path ? fopen(path, "ae") : stdout;
    if (file && *path)
        setvbuf(file, NULL, _IONBF, 0); /* A single write keeps processes' lines apart. */
    bool ok = file && !bytes->failed && fwrite(bytes->held.items, bytes->held.count, 1, file) == 1;
    if (file && (*path ? fclose(file) : fflush(file)))
        ok = false;
    if (!ok)
        pz_complain("cannot write a region's line to %.800s: %s", *path ? path : "standard output",
                    strerror(errno));
    return ok;
}

static bool write_line(const struct pz_fields *fields)
{
    struct pz_bytes bytes = {0};
    pz_fields_write(fields, lines.pretty, &bytes);
    bool ok = append(lines.path, &bytes);
    pz_vector_free(&bytes.held);
    return ok;
}

/* A rank's file has a line of key, tab and value for each field, and then an empty one. */
static void write_part(const struct pz_fields *fields)
{
    char path[PATH_MAX];
    struct pz_bytes bytes = {0};
    for (size_t at = 0; at < fields->list.count; at++) {
        const struct pz_field *field = pz_field_at(fields, at);
        pz_add_bytes(&bytes, field->key, strlen(field->key));
        pz_add_literal(&bytes, "\t");
        pz_add_bytes(&bytes, field->json, strlen(field->json));
        pz_add_literal(&bytes, "\n");
    }
    pz_add_literal(&bytes, "\n");
    pz_set_text(path, "%s/%" PRId64, lines.parts, lines.job.rank);
    append(path, &bytes);
    pz_vector_free(&bytes.held);
}

/* One rank's file, as it is being read. */
struct part {
    long offset;
    struct pz_fields fields;
};

/* Reads the next region. There may be more ranks than descriptors, so the file is closed again. */
static void read_part(struct part *part, const char *directory, int64_t rank)
{
    char path[PATH_MAX], *line = NULL;
    size_t room = 0;
    pz_fields_free(&part->fields);
    pz_set_text(path, "%s/%" PRId64, directory, rank);
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    fseek(file, part->offset, SEEK_SET);
    for (;;) {
        ssize_t size = getline(&line, &room, file);
        char *tab = size > 0 ? strchr(line, '\t') : NULL;
        if (!tab)
            break;
        *tab = '\0';
        line[size - 1] = '\0';
        pz_fields_put(&part->fields, line, tab + 1);
    }
    part->offset = ftell(file);
    free(line);
    fclose(file);
}

static void add_by_rank(struct pz_fields *merged, const char *key, const struct part *parts)
{
    struct pz_bytes array = {0};
    for (int64_t rank = 0; rank < lines.job.ranks; rank++) {
        const char *json = pz_fields_get(&parts[rank].fields, key);
        if (!json)
            json = "null";
        pz_add_bytes(&array, rank ? "," : "[", 1);
        pz_add_bytes(&array, json, strlen(json));
    }
    pz_add_literal(&array, "]");
    pz_fields_put(merged, key, pz_as_string(&array));
    pz_vector_free(&array.held);
}

/* Reads each rank's next region, and gives every key that any has an array by rank. */
static void merge_next_region(struct pz_fields *merged, struct part *parts, const char *directory)
{
    for (int64_t rank = 0; rank < lines.job.ranks; rank++)
        read_part(&parts[rank], directory, rank);
    for (int64_t rank = 0; rank < lines.job.ranks; rank++) {
        const struct pz_fields *fields = &parts[rank].fields;
        for (size_t at = 0; at < fields->list.count; at++) {
            const char *key = pz_field_at(fields, at)->key;
            if (!pz_fields_get(merged, key))
                add_by_rank(merged, key, parts);
        }
    }
}

/* Returns whether every line was written. */
static bool merge(const char *directory)
{
    struct part *parts = calloc((size_t)lines.job.ranks, sizeof *parts);
    if (!parts)
        return false;
    bool written = true, finished = false;
    while (written && !finished) {
        struct pz_fields merged = {0};
        merge_next_region(&merged, parts, directory);
        finished = merged.list.count == 0;
        if (!finished)
            written = write_line(&merged);
        pz_fields_free(&merged);
    }
    free(parts);
    return written;
}

static int64_t count_exited_ranks(const char *directory)
{
    DIR *listing = opendir(directory);
    if (!listing)
        return 0;
    int64_t exited = 0;
    for (struct dirent *entry = readdir(listing); entry; entry = readdir(listing))
        if (pz_skip_prefix(entry->d_name, "exited-"))
            exited++;
    closedir(listing);
    return exited;
}

/* Renaming the directory settles which of two last ranks merges. */
static void on_exit_of_rank(void)
{
    char path[PATH_MAX];
    if (getpid() != lines.pid)
        return;
    pz_set_text(path, "%s/exited-%" PRId64, lines.parts, lines.job.rank);
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (fd >= 0)
        close(fd);
    if (count_exited_ranks(lines.parts) < lines.job.ranks)
        return;
    pz_set_text(path, "%s~", lines.parts);
    if (rename(lines.parts, path) != 0)
        return;
    if (merge(path))
        pz_remove_directory(path);
}

static void set_up(void)
{
    char directory[PATH_MAX] = "";
    const char *name = secure_getenv("HOOKS_FILENAME");
    const char *pretty = secure_getenv("HOOKS_PRETTY_PRINT");
    lines.is_set_up = true;
    lines.pretty = pretty && *pretty && strcmp(pretty, "0");
    lines.job = pz_find_launcher();
    lines.pid = getpid();
    if (!getcwd(directory, sizeof directory))
        strcpy(directory, ".");
    if (name && *name == '/')
        pz_set_text(lines.path, "%s", name);
    else if (name && *name)
        pz_set_text(lines.path, "%s/%s", directory, name);
    else if (lines.job.rank <= 0)
        pz_complain("HOOKS_FILENAME is not set, so the regions' lines go to standard output");
    if (lines.job.ranks < 2)
        return;

    if (*lines.path && !pz_skip_prefix(lines.path, "/dev/"))
        pz_set_text(lines.parts, "%s.%s.parts", lines.path, lines.job.job);
    else
        pz_set_text(lines.parts, "%s/hooks.%s.parts", directory, lines.job.job);
    char own_part[PATH_MAX];
    pz_set_text(own_part, "%s/%" PRId64, lines.parts, lines.job.rank);
    if (!access(own_part, F_OK))
        pz_complain("%.800s has lines of an earlier run, which will be mixed with these; remove it "
                    "between runs",
                    lines.parts);
    if ((mkdir(lines.parts, 0777) && errno != EEXIST) || atexit(on_exit_of_rank)) {
        pz_complain("cannot make %.800s: %s; each rank writes lines of its own", lines.parts,
                    strerror(errno));
        *lines.parts = '\0';
    }
}

void pz_lines_add(const struct pz_fields *fields)
{
    if (!lines.is_set_up)
        set_up();
    if (*lines.parts)
        write_part(fields);
    else
        write_line(fields);
}
