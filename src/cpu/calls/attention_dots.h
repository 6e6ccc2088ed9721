// Attention's two products on bfloat16 dot products, for *_simd.c files. The weights are rounded to that
// type.
#pragma once

#include "cpu/calls/attention_tiles.h"
#include "cpu/dots/dots.h"

#define attention_dots ISA_NAME(attention_dots)
#define dots_spare_words ISA_NAME(dots_spare_words)
#define pack_queries ISA_NAME(pack_queries)
#define score_with_dots ISA_NAME(score_with_dots)
#define add_values_with_dots ISA_NAME(add_values_with_dots)

// NULL if there are none for these operands. They take blocks of queries whose width is a multiple of
// WORD_UNIT.
const DotProduct *attention_dots(const Attention *a);
int64_t dots_spare_words(const Attention *a);

// From the rows that load_queries gives, unscaled.
void pack_queries(const Queries *queries, const float *rows, float *columns);
// As multiply_into_tile with the keys, times the scale.
void score_with_dots(const DotProduct *dots, const Queries *queries, const Keys *keys, const float *columns,
                     float *spare, float *scores);
// As add_weighted_keys with the values.
void add_values_with_dots(const DotProduct *dots, const Queries *queries, const Keys *keys,
                          const float *weights, float *spare, float *sums);
