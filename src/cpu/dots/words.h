// Copies of a product's operands as the words that a DotProduct takes, for *_simd.c files.
#pragma once

#include "cpu/calls/packing.h"
#include "cpu/dots/dots.h"

#define pack_words_across ISA_NAME(pack_words_across)
#define pack_words_along ISA_NAME(pack_words_along)

// As [words, count] and as [count, words], each filled with zeros to a multiple of WORD_UNIT. One stride of
// the lines is 1. They are int8, bfloat16, or float32, which is rounded to bfloat16.
void pack_words_across(const Lines *lines, float *to, int64_t pitch);
void pack_words_along(const Lines *lines, float *to, int64_t pitch);
