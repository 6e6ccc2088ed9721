// The operands of large products, as they may be stored.
#pragma once

#include "random/generator.h"

// Floats or FP8 bytes, perhaps behind a cast or a view. `shape` has two axes or more.
const char *draw_matrices(Generator *g, DType dtype, Shape shape);
const char *draw_fp8(Generator *g, DType dtype, Shape shape);

// These pack the last axis of `shape`, which must be a multiple of 32.

// Codes, scales and biases, then the keyword arguments of their mode: what follows x in mx.quantized_matmul.
const char *draw_quantized(Generator *g, DType dtype, Shape shape);
// ggml's blocks, decoded.
const char *draw_ggml(Generator *g, DType dtype, Shape shape);

// Whole numbers from `low` up to but not including `end`.
Operand new_integers(Generator *g, DType dtype, Shape shape, int64_t low, int64_t end);
