/* Reads the shapes of a PyTorch operator's inputs straight from memory. PyTorch's own function for
 * that may throw or run Python, and fixes the sizes that torch.compile was to keep dynamic. */
#ifndef PZ_ANNOTATIONS_TENSOR_SHAPES_H
#define PZ_ANNOTATIONS_TENSOR_SHAPES_H

#include "record/private.h"

struct pz_record_function; /* at::RecordFunction */

/* Where things are, as integrations/pytorch/layout.py has found by trying the running PyTorch. */
struct pz_torch_layout {
    uint64_t inputs_offset;    /* in a RecordFunction */
    uint64_t tensor_tag;       /* of an IValue that holds a tensor */
    uint64_t undefined_tensor; /* the address of the one TensorImpl that is no tensor */
    uint64_t sizes_offset;     /* in a TensorImpl */
    uint64_t flags_offset;     /* in a TensorImpl */
    uint64_t custom_sizes;     /* the flags which say that the sizes are not there */
};

enum { PZ_MAX_SHAPES_BYTES = 512 };

struct pz_shapes {
    size_t size;
    char bytes[PZ_MAX_SHAPES_BYTES + 32]; /* One more size may be added at the limit. */
};

/* Writes the shapes as in "8x3x32x32 16x3x3x3 16". It leaves out scalars, lists and all that is no
 * tensor. A nested tensor, or one with symbolic sizes, is "?". */
void pz_describe_shapes(const struct pz_torch_layout *layout,
                        const struct pz_record_function *range, struct pz_shapes *shapes);

#endif
