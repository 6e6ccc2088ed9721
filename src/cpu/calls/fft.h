// FFT of any length. A pass transforms many short sequences at once, one to each lane of a vector. A long
// transform is two passes, over the columns and then the rows of its terms seen as a matrix, and a length
// with a large prime factor becomes a convolution of a smooth length (Bluestein,
// https://doi.org/10.1109/TAU.1970.1162132).
#pragma once

#include "cpu/calls/calls.h"
#include "graph/scalar_rules.h"

#define LARGEST_RADIX 31
#define WIDEST_VECTOR 64 // bytes

typedef enum { PLACE_OPERAND, PLACE_RESULT, PLACE_MATRIX, PLACE_SPECTRUM, PLACE_COUNT } Place;

// Where a pass loads or stores. One of the steps is 1. Term j of sequence s has position s * sequence_step +
// j * term_step in its row.
typedef struct {
  Place place;
  int64_t count;  // of terms in a row: those past it load as zeros and are not stored
  int64_t mirror; // if not 0, a position p past `count` loads the conjugate at mirror - p
  bool is_real, conjugates;
  const c64 *factors; // by position, applied after `conjugates`; may be NULL
  int64_t sequence_step, term_step;
} Side;

typedef struct {
  int64_t length, sequences; // to a row
  const c64 *turns;          // the powers of exp(-2 pi i / length)
  Side in, out;
} Pass;

typedef struct {
  Pass passes[4];
  int pass_count, threads;
  int64_t rows, batch_rows;
  int64_t place_at[PLACE_COUNT], scratch_at, scratch_bytes;
} Fft;

// Above LARGEST_RADIX if there is none.
static inline int next_radix(int64_t rest) {
  int radix = rest % 4 ? 2 : 4;
  while (radix <= LARGEST_RADIX && rest % radix) radix++;
  return radix;
}

typedef void RunPasses(const Fft *fft, const char *operand, char *result, char *workspace);
ISA_DECLARE(RunPasses, run_fft_passes);
