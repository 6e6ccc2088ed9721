// What the compiler's choices depend on. It is plain data, so that a dry run needs no device.
#pragma once

#include "graph/shape.h"

typedef struct {
  int cores;                  // threads, or multiprocessors
  int64_t cache_bytes;        // the last level
  double operations_per_byte; // scalar instructions in the time that a byte takes to or from memory
  double launch_operations;   // and in the time that one more step costs
  int64_t busy_rows;          // this many rows keep the device busy without being split
  int64_t busy_columns;       // the same where a kernel reduces down columns
  int64_t busy_scans;         // and for scans along rows, which a split reads twice; 0 if busy_rows decides
  int64_t busy_filters; // a convolution with fewer in a group leaves lanes idle; 0 if that does not matter
  int64_t short_row;    // a row up to this length is never worth splitting
  int64_t short_column;
  int64_t unrolled_window; // up to this many elements of a window become scalar ops; 0 if no more than usual
  int64_t long_run;        // neighbouring elements that are read at full speed; 0 if any number is
  int64_t held_row;        // a row up to this length stays on chip between sweeps
  int64_t part_terms;      // the fewest of a part of a product that is cut to fill the device; 0 if none is
  int64_t aligned_row; // its 16-bit products want rows a multiple of this apart, whatever their length; or 0
  int64_t gemv_rows;   // up to this many rows, decoding weights for each costs less than storing them
  int64_t few_tokens;  // with fewer queries than this, attention reads a cache as it lies
  bool has_fma;
  bool compiles_kernels;     // so each one that differs from the rest costs time
  bool has_fast_float64;     // at half the speed of float32, or near it
  bool swaps_attention_axes; // its attention calls follow the strides of their results
  bool correlates_depthwise; // its depthwise convolutions take very many taps, with the groups innermost
  bool narrows_sorts;        // its sorts take SortAttrs
  bool fills_loads;          // with any constant where their guards fail, if their indices have no terms
  bool multiplies_phases;    // of a transposed convolution fastest as one product, where it can
  bool multiplies_int8;      // its contractions take two operands of that type
  double peak_bytes_per_second, peak_operations_per_second; // for reports; 0 if unknown
} Target;

#define MAX_FUSED_PIECES 32 // of a concatenation that is read through conditions

// Whether a kernel over rows like these keeps the device busy without splitting them, and so may sweep them
// several times.
bool rows_need_no_split(const Target *target, int64_t rows, int64_t length, bool is_column);
// Whether reducing `axes` of `shape` steps over other axes in memory.
bool reduces_columns(Shape shape, Axes axes);
