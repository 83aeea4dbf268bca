/* Follows a RecordFunction to its inputs' sizes, and writes them as text. */
#include "annotations/tensor_shapes.h"

#include <string.h>

/* c10::IValue */
struct value {
    const char *tensor; /* a TensorImpl, if the tag says so */
    uint32_t tag;
};

/* c10::ArrayRef<const IValue> */
struct inputs {
    const struct value *values;
    size_t count;
};

enum { MAX_INLINE_DIMENSIONS = 5 };

/* The start of c10::impl::SizesAndStrides */
struct sizes {
    size_t dimensions;
    union {
        const uint64_t *elsewhere;
        uint64_t here[MAX_INLINE_DIMENSIONS];
    };
};

static void append(struct pz_shapes *shapes, char separator, const char *text, size_t size)
{
    if (shapes->size > PZ_MAX_SHAPES_BYTES)
        return;
    if (shapes->size)
        shapes->bytes[shapes->size++] = separator;
    memcpy(shapes->bytes + shapes->size, text, size);
    shapes->size += size;
    if (shapes->size > PZ_MAX_SHAPES_BYTES) {
        memcpy(shapes->bytes + shapes->size, "...", 3);
        shapes->size += 3;
    }
}

/* snprintf would take longer than all the rest of recording an operator. */
static void append_number(struct pz_shapes *shapes, char separator, uint64_t number)
{
    char digits[20];
    size_t first = sizeof digits;
    do {
        digits[--first] = (char)('0' + number % 10);
        number /= 10;
    } while (number);
    append(shapes, separator, digits + first, sizeof digits - first);
}

static void append_shape(struct pz_shapes *shapes, const struct pz_torch_layout *layout,
                         const char *tensor)
{
    if (*(const uint64_t *)(tensor + layout->flags_offset) & layout->custom_sizes) {
        append(shapes, ' ', "?", 1);
        return;
    }
    const struct sizes *sizes = (const struct sizes *)(tensor + layout->sizes_offset);
    bool is_inline = sizes->dimensions <= MAX_INLINE_DIMENSIONS;
    const uint64_t *numbers = is_inline ? sizes->here : sizes->elsewhere;
    for (size_t at = 0; at < sizes->dimensions; at++)
        append_number(shapes, at ? 'x' : ' ', numbers[at]);
}

void pz_describe_shapes(const struct pz_torch_layout *layout,
                        const struct pz_record_function *range, struct pz_shapes *shapes)
{
    const struct inputs *inputs =
        (const struct inputs *)((const char *)range + layout->inputs_offset);
    shapes->size = 0;
    for (size_t at = 0; at < inputs->count; at++) {
        const struct value *value = &inputs->values[at];
        bool is_tensor = value->tag == layout->tensor_tag;
        if (is_tensor && (uintptr_t)value->tensor != layout->undefined_tensor)
            append_shape(shapes, layout, value->tensor);
    }
}
