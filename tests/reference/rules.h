// The parts of the reference interpreter.
#pragma once

#include <complex.h>
#include <math.h>

#include "reference/reference.h"

#define UNKNOWN ((Element){.slack = INFINITY})
static inline bool is_unknown(Element element) { return isinf(element.slack); }

// rounding.c
double _Complex element_number(DType dtype, Element element);
// The gap between the numbers of an inexact type near `magnitude`.
double unit_in_last_place(DType dtype, double magnitude);
double largest_finite(DType dtype);
// The element of an inexact type for a result that is within `error` of `number` before it is rounded.
Element round_element(DType dtype, double _Complex number, double error);

// maps.c
Element map_element(Context *cx, const Node *node, const Element *operands);

// folds.c: a reduction with one field, in whatever order.
typedef struct {
  Reducer reducer;
  DType dtype;
  int64_t count;
  Scalar exact;                // of integers, and of minima and maxima
  long double _Complex number; // of inexact sums and products
  long double slack;           // that the terms bring
  long double magnitude;       // the largest that a partial result can be
  long double smallest;        // the smallest that a partial product can be
  double grain;                // the largest power of two that divides every term of a sum
  bool is_in_order;            // so a term may be rounded as often as there are terms
  bool has_minus_zero;         // among the terms of a sum
  double low, high;            // the bounds of a minimum or maximum
} Fold;

Fold fold_begin(Reducer reducer, DType dtype);
void fold_step(Fold *fold, Element element);
void fold_add(Fold *sum, double _Complex term, double slack);
Element fold_result(const Fold *fold, DType dtype);
// The error of a sum of `count` terms in any sensible order, relative to the sum of their magnitudes.
double summation_error(DType dtype, int64_t count);

// Each rule fills in the elements of `result`.
typedef struct {
  Context *cx;
  const Node *node;
  const Expected *operands;
  Expected result;
  double product_rounding; // the relative error that the operands of a matrix product may be given
} Work;

typedef void Rule(const Work *work);
// moves.c
Rule rule_same_order, rule_broadcast, rule_transpose, rule_slice, rule_as_strided, rule_pad, rule_concatenate;
Rule rule_gather, rule_reinterpret, rule_slice_update, rule_scatter;
// sweeps.c
Rule rule_reduce, rule_scan, rule_matmul, rule_sort, rule_fft;

// A place in an array. It starts as {0}.
typedef struct {
  int64_t at[MAX_RANK];
} Position;

// Moves to the next place in row-major order along `axes`; after the last it returns false.
bool position_next(Position *position, Shape shape, Axes axes);
Element *element_at(Expected array, const Position *position);

#define FOR_POSITIONS(position, shape, axes)                                                                 \
  for (bool more = shape_size_of(shape, axes) > 0; more; more = position_next(&(position), shape, axes))
#define EVERY_AXIS (~(Axes)0)
