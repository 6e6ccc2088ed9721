// What the rules of tiled kernels share. A kernel's constants reach it as the members of one type, `Form`.
#pragma once

#include "base/text.h"
#include "cuda/calls.h"

#define FRAGMENT_SIDE 8      // the side of a fragment of sums
#define TILE_STEP 16         // the widths of tiles are multiples of this
#define MOST_INDEX (1 << 29) // sums of a few indices up to this fit in an int

// Whether tiles.cuh has this type.
bool has_tensor_cores(const CudaDevice *device, DType dtype);
// Of a Tile in shared memory.
int64_t tile_bytes(DType dtype, int64_t rows, int64_t width);
// The elements that one aligned access can take from the rows of a row-major array.
int64_t longest_run(DType dtype, int64_t row_length);
// Whether a copy of the array would be no quicker to fetch tiles from.
bool suits_tiles(const Layout *layout);

// The members of a form, starting with the `Type` of its elements.
Text form_begin(Context *cx, DType dtype);
// To add other members to.
Text form_copy(const Text *form);
void form_add_number(Text *form, const char *name, int64_t value);
// Its type is a Strided. Its rows are read in runs that divide `row_length`.
void form_add_array(Text *form, const char *name, const Layout *layout, int64_t row_length);
// For TemplateLaunch.function: `function`, which may name Form.
const char *form_function(const Text *form, const char *function);
