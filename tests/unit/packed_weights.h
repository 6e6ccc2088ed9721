// Functions of the text format that draw packed weights.
#pragma once

#include "cpu_expressions.h"

// Each gives the operands that stand for weights of this shape. No scale is infinite or NaN.
static const char weights[] =
    "def words(shape, bits): return x(shape[:-1] + [shape[-1] * bits // 32], 'uint32', 0, 2 ** 32)\n"
    "def groups(shape, size, *how): return x(shape[:-1] + [shape[-1] // size], *how)\n"
    "def affine(shape, size, bits, dtype='float32'):\n"
    "    return [words(shape, bits), groups(shape, size, dtype), groups(shape, size, dtype)]\n"
    "def floats(shape, mode):\n"
    "    if mode == 'nvfp4': return [words(shape, 4), groups(shape, 16, 'uint8', 0, 127)]\n"
    "    codes = words(shape, 4) if mode == 'mxfp4' else words(shape, 8) & 0xfefdf7ef\n"
    "    return [codes, groups(shape, 32, 'uint8', 120, 130)]\n"
    "def ggml(shape, name, length, size, exponents, dtype='float32'):\n"
    "    modest = 0x83 if name == 'mxfp4' else 0xbf\n"
    "    mask = mx.array([modest if i in exponents else 0xff for i in range(size)], mx.uint8)\n"
    "    raw = x(shape[:-1] + [shape[-1] // length, size], 'uint8', 0, 256) & mask\n"
    "    return ext.ggml_dequantize(raw.flatten(-2), name, dtype)\n"
    "def indices(shape, count): return x(shape, 'uint32', 0, count)\n";
