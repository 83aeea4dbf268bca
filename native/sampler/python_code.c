/* Reads code objects, notices when one has been replaced, and makes frames of them. */
#include "sampler/python_code.h"

#include <limits.h>
#include <stdio.h>
#include <sys/uio.h>
#include <unistd.h>

#include "sampler/memory.h"
#include "sampler/writer.h"
#include "support/text.h"

enum {
    MAX_CODE_UNITS = 1 << 22,
    CODES_PER_READ = 64,

    /* Python 3.11 does not number its code objects, and a new one may get the very addresses that
     * an old one had for its name, its file and its lines. So the ends of those are kept as
     * witnesses. They are compared at each tick for the innermost frames, and now and then for the
     * others, which would triple the cost. */
    ALWAYS_WITNESSED_FRAMES = 2,
    WITNESS_TICKS = 32,
};

static bool ends_with(const char *text, const char *end)
{
    size_t size = strlen(text), end_size = strlen(end);
    return size >= end_size && strcmp(text + size - end_size, end) == 0;
}

static enum pz_code_role role_of(const struct pz_code *code)
{
    static const struct {
        const char *file, *name; /* NULL stands for every function in the file. */
        enum pz_code_role role;
    } roles[] = {
        {"/perfzone/_base/import_hook.py", NULL, PZ_PASSES_CALL_ON},
        {"/perfzone/integrations/torch_compile.py", "_call_without_zone", PZ_PASSES_CALL_ON},
        {"/threading.py", "Condition.__enter__", PZ_ENTERS_CONDITION},
        {"/threading.py", "Condition.wait", PZ_WAITS_ON_CONDITION},
        {"/threading.py", "Event.wait", PZ_HELPS_TO_WAIT},
        {"/concurrent/futures/_base.py", "Future.result", PZ_HELPS_TO_WAIT},
        {"/concurrent/futures/_base.py", "_result_or_cancel", PZ_HELPS_TO_WAIT},
        {"/concurrent/futures/_base.py", "Executor.map.<locals>.result_iterator", PZ_HELPS_TO_WAIT},
        {"/multiprocessing/connection.py", "wait", PZ_HELPS_TO_WAIT},
        {"/selectors.py", NULL, PZ_HELPS_TO_WAIT},
        {"/subprocess.py", "Popen._wait_pidfd", PZ_HELPS_TO_WAIT},
        {"/threading.py", "Timer.run", PZ_WAITS_FOR_TIME},
        {"/subprocess.py", "Popen._wait", PZ_WAITS_FOR_CHILD},
        {"/multiprocessing/popen_fork.py", "Popen.wait", PZ_WAITS_FOR_CHILD},
        {"/multiprocessing/popen_forkserver.py", "Popen.poll", PZ_WAITS_FOR_CHILD},
        {"/concurrent/futures/process.py", "_chain_from_iterable_of_lists", PZ_WAITS_FOR_CHILD},
    };
    for (size_t i = 0; i < pz_length(roles); i++) {
        if (ends_with(code->path, roles[i].file) &&
            (!roles[i].name || strcmp(code->name, roles[i].name) == 0))
            return roles[i].role;
    }
    return PZ_ORDINARY_CODE;
}

static void identify(const struct pz_python *python, const uint8_t *head, uint64_t identity[6])
{
    const struct pz_python_offsets *at = &python->layout.offsets;
    uint64_t version = at->code.version ? pz_int_at(head, at->code.version) : 0;
    identity[0] = pz_word_at(head, at->object.type);
    identity[1] = pz_word_at(head, at->object.length);
    identity[2] = pz_word_at(head, at->code.name);
    identity[3] = pz_word_at(head, at->code.file);
    identity[4] = pz_word_at(head, at->code.lines);
    identity[5] = version << 32 | pz_int_at(head, at->code.first_line);
}

/* The end of a name or a path tells most. Text that is not ASCII gets a weaker witness, but one
 * that is still inside it. */
static void keep_witness(const struct pz_python *python, struct pz_witness *witness, uint64_t data,
                         size_t size)
{
    witness->size = pz_min(size, (size_t)PZ_WITNESS_BYTES);
    witness->address = data + size - witness->size;
    if (!pz_read_memory(python->pid, witness->address, witness->bytes, witness->size))
        witness->size = 0;
}

static size_t count_characters(const char *text)
{
    size_t count = 0;
    for (; *text; text++) {
        if ((*text & 0xc0) != 0x80)
            count++;
    }
    return count;
}

static void free_code(struct pz_code *code)
{
    free(code->name);
    free(code->path);
    free(code->bytecode);
    free(code->handlers);
    pz_vector_free(&code->lines);
    pz_map_free(&code->copies);
    free(code);
}

static bool read_parts(const struct pz_python *python, const uint8_t *head, struct pz_code *code)
{
    const struct pz_python_offsets *at = &python->layout.offsets;
    uint64_t name_data, path_data;
    code->name = pz_python_string(python, pz_word_at(head, at->code.name), &name_data);
    code->path = pz_python_string(python, pz_word_at(head, at->code.file), &path_data);
    code->handlers =
        pz_python_bytes(python, pz_word_at(head, at->code.handlers), &code->handler_bytes);
    size_t bytecode_bytes = (size_t)code->length * PZ_CODE_UNIT_BYTES;
    code->bytecode = malloc(bytecode_bytes);
    if (!code->name || !code->path || !code->handlers || !code->bytecode ||
        !pz_read_memory(python->pid, code->address + at->code.bytecode, code->bytecode,
                        bytecode_bytes))
        return false;

    uint64_t lines = pz_word_at(head, at->code.lines);
    size_t table_bytes;
    uint8_t *table = pz_python_bytes(python, lines, &table_bytes);
    bool has_lines = table && pz_decode_lines(table, table_bytes,
                                              pz_int_at(head, at->code.first_line), &code->lines);
    free(table);
    if (has_lines && !at->code.version) {
        keep_witness(python, &code->witnesses[0], name_data, count_characters(code->name));
        keep_witness(python, &code->witnesses[1], path_data, count_characters(code->path));
        keep_witness(python, &code->witnesses[2], lines + at->bytes.data, table_bytes);
    }
    return has_lines;
}

struct pz_code *pz_code_at(struct pz_python *python, uint64_t address, bool *is_new)
{
    struct pz_code *code = pz_map_get(&python->codes, address);
    if (code)
        return code;

    const struct pz_python_offsets *at = &python->layout.offsets;
    pz_object_bytes head = {0};
    if (!pz_read_memory(python->pid, address, head, at->code.bytecode) ||
        pz_word_at(head, at->object.type) != python->layout.code_type)
        return NULL;
    uint64_t length = pz_word_at(head, at->object.length);
    if (length == 0 || length > MAX_CODE_UNITS)
        return NULL;

    code = calloc(1, sizeof *code);
    if (!code)
        return NULL;
    code->address = address;
    code->length = (uint32_t)length;
    code->first_traceable = pz_int_at(head, at->code.first_traceable);
    code->local_count = pz_int_at(head, at->code.local_count);
    code->stack_size = pz_int_at(head, at->code.stack_size);
    code->can_await = pz_int_at(head, at->code.flags) & python->layout.async_flags;
    identify(python, head, code->identity);
    if (!read_parts(python, head, code) || !pz_map_put(&python->codes, address, code)) {
        free_code(code);
        return NULL;
    }
    code->role = role_of(code);
    *is_new = true;
    return code;
}

/* Code objects that are checked by one system call. */
struct batch {
    struct {
        struct pz_code *code;
        bool has_witnesses;
        pz_object_bytes head;
        uint8_t witnesses[PZ_WITNESSES][PZ_WITNESS_BYTES];
    } items[CODES_PER_READ];
    size_t count;
    struct iovec local[CODES_PER_READ * (1 + PZ_WITNESSES)];
    struct iovec remote[CODES_PER_READ * (1 + PZ_WITNESSES)];
    size_t parts, bytes;
};

static void add_part(struct batch *batch, uint64_t address, void *into, size_t size)
{
    batch->local[batch->parts] = (struct iovec){into, size};
    batch->remote[batch->parts++] = (struct iovec){(void *)(uintptr_t)address, size};
    batch->bytes += size;
}

static void add_code(const struct pz_python *python, struct batch *batch, struct pz_code *code,
                     bool has_witnesses)
{
    size_t i = batch->count++;
    batch->items[i].code = code;
    batch->items[i].has_witnesses = has_witnesses;
    add_part(batch, code->address, batch->items[i].head, python->layout.offsets.code.bytecode);
    for (size_t w = 0; has_witnesses && w < PZ_WITNESSES; w++)
        add_part(batch, code->witnesses[w].address, batch->items[i].witnesses[w],
                 code->witnesses[w].size);
}

static bool is_unchanged(const struct pz_python *python, const struct batch *batch, size_t i)
{
    const struct pz_code *code = batch->items[i].code;
    uint64_t identity[pz_length(code->identity)];
    identify(python, batch->items[i].head, identity);
    for (size_t w = 0; batch->items[i].has_witnesses && w < PZ_WITNESSES; w++) {
        if (memcmp(code->witnesses[w].bytes, batch->items[i].witnesses[w], code->witnesses[w].size))
            return false;
    }
    return memcmp(identity, code->identity, sizeof identity) == 0;
}

static bool check_batch(struct pz_python *python, struct batch *batch)
{
    if (batch->count == 0)
        return true;
    bool was_read = process_vm_readv(python->pid, batch->local, batch->parts, batch->remote,
                                     batch->parts, 0) == (ssize_t)batch->bytes;
    bool are_unchanged = true;
    for (size_t i = 0; i < batch->count; i++) {
        if (was_read && is_unchanged(python, batch, i))
            continue;
        are_unchanged = false;
        free_code(pz_map_take(&python->codes, batch->items[i].code->address));
    }
    batch->count = batch->parts = batch->bytes = 0;
    return are_unchanged;
}

bool pz_check_codes(struct pz_python *python, struct pz_code *const *codes, size_t count)
{
    static struct batch batch;
    /* Going outwards, a recursive function is first met where it needs the closest check. */
    for (size_t outwards = 0; outwards < count; outwards++) {
        struct pz_code *code = codes[count - 1 - outwards];
        if (code->checked_tick == python->tick)
            continue;
        bool has_witnesses =
            !python->layout.offsets.code.version &&
            (outwards < ALWAYS_WITNESSED_FRAMES || code->checked_tick + 1 != python->tick ||
             python->tick - code->witnessed_tick >= WITNESS_TICKS);
        code->checked_tick = python->tick;
        if (has_witnesses)
            code->witnessed_tick = python->tick;
        add_code(python, &batch, code, has_witnesses);
        if (batch.count == CODES_PER_READ && !check_batch(python, &batch))
            return false;
    }
    return check_batch(python, &batch);
}

static bool find_instruction(const struct pz_code *code, uint64_t bytecode, uint64_t pointer,
                             int32_t *instruction)
{
    uint64_t offset = pointer + PZ_CODE_UNIT_BYTES - bytecode;
    if (offset % PZ_CODE_UNIT_BYTES || offset / PZ_CODE_UNIT_BYTES > code->length)
        return false;
    *instruction = (int32_t)(offset / PZ_CODE_UNIT_BYTES) - 1;
    return true;
}

bool pz_code_instruction(struct pz_python *python, struct pz_code *code, const uint8_t *frame,
                         int32_t *instruction)
{
    const struct pz_python_offsets *at = &python->layout.offsets;
    uint64_t pointer = pz_word_at(frame, at->frame.instruction);
    if (find_instruction(code, code->address + at->code.bytecode, pointer, instruction))
        return true;
    if (!at->code.bytecode_copies)
        return false;

    /* Without the GIL, each thread runs a copy of its own. An array lists them after its size. */
    uint64_t index = pz_int_at(frame, at->frame.bytecode_index);
    uint64_t copy = (uintptr_t)pz_map_get(&code->copies, index);
    if (copy && find_instruction(code, copy, pointer, instruction))
        return true;
    uint64_t copies = pz_python_word(python, code->address + at->code.bytecode_copies);
    copy = pz_python_word(python, copies + (index + 1) * sizeof(uint64_t));
    if (!copy || !find_instruction(code, copy, pointer, instruction))
        return false;
    pz_map_put(&code->copies, index, (void *)(uintptr_t)copy);
    return true;
}

bool pz_code_returns_at(const struct pz_python *python, const struct pz_code *code,
                        int32_t instruction)
{
    const uint8_t *opcodes = python->layout.return_opcodes;
    return instruction >= 0 && memchr(opcodes, code->bytecode[instruction * PZ_CODE_UNIT_BYTES],
                                      sizeof python->layout.return_opcodes);
}

static bool join_if_there(char joined[PATH_MAX], const char *directory, const char *path)
{
    int size = snprintf(joined, PATH_MAX, "%s/%s", directory, path);
    return directory[0] && size < PATH_MAX && access(joined, F_OK) == 0;
}

/* A relative path is tried in the directory that the program began in, and then in its present one.
 */
static pz_string_id intern_path(const struct pz_python *python, const char *path)
{
    if (path[0] == '/')
        return pz_samples_path(python->file, path);
    if (path[0] && path[0] != '<') {
        const char *relative = pz_skip_prefix(path, "./") ? path + strlen("./") : path;
        char link[32], present[PATH_MAX] = {0}, joined[PATH_MAX];
        snprintf(link, sizeof link, "/proc/%d/cwd", python->pid);
        if (join_if_there(joined, python->layout.directory, relative) ||
            (readlink(link, present, sizeof present - 1) > 0 &&
             join_if_there(joined, present, relative)))
            return pz_samples_path(python->file, joined);
    }
    return pz_samples_string(python->file, path, strlen(path));
}

pz_stack_id pz_code_add_frame(struct pz_python *python, pz_stack_id caller, struct pz_code *code,
                              uint32_t instruction)
{
    uint32_t generation = pz_samples_generation(python->file);
    if (!code->name_id || code->generation != generation) {
        /* A frame without a function would be taken for a native one. */
        const char *name = code->name[0] ? code->name : "<unnamed>";
        code->name_id = pz_samples_string(python->file, name, strlen(name));
        code->path_id = intern_path(python, code->path);
        code->generation = generation;
    }
    struct pz_stack_record frame = {
        .caller = caller,
        .function = code->name_id,
        .file = code->path_id,
        .line = pz_line_at(&code->lines, instruction),
    };
    return pz_samples_stack(python->file, &frame);
}

void pz_forget_codes(struct pz_python *python)
{
    for (size_t i = 0; i < python->codes.capacity; i++) {
        if (python->codes.entries[i].value)
            free_code(python->codes.entries[i].value);
    }
    pz_map_free(&python->codes);
    python->codes = (struct pz_map){0};
}
