// What follows from the index maps of loads and stores: their traffic, and the vectors that they allow.
#pragma once

#include "cuda/generate/schedule.h"

static inline bool varies_with(const Instr *instr, int axis) {
  return axis != NO_AXIS && axes_have(instr->varies, axis);
}

bool needs_long_indices(const Kernel *k);

// The distinct bytes that it touches, if no two positions meet; 0 for other instructions.
double access_bytes(const Kernel *k, const Instr *instr);
// The accesses from this many bytes up decide the kernel's time.
double heavy_bytes(const Kernel *k);

// Whether an index grows by exactly `stride` from one position of the axis to the next.
bool advances_by(const Kernel *k, const Affine *index, int axis, int64_t stride);
// Whether its elements lie side by side along the axis, and its guards keep an interval of them.
bool is_contiguous(const Kernel *k, const Instr *access, int axis);

// How far apart its elements lie along the vector axis, if they can move as vectors; otherwise 0. A load
// skips the elements between, and a store needs other stores to fill them.
int spacing_of(const Kernel *k, const Frame *frame, const Instr *access);
// Which of each `spacing` neighbours it takes.
static inline int phase_of(const Instr *access, int spacing) {
  return (int)(access->index.offset % spacing + spacing) % spacing;
}
// The store of this phase among those that fill each other's gaps, or NULL.
const Instr *store_in_phase(const Kernel *k, const Instr *store, int spacing, int phase);
// Where the vector of an access starts.
Affine vector_index(const Kernel *k, const Frame *frame, const Instr *access);

// Whether a load always reads what the other does at the next position of the axis.
bool reads_one_ahead(const Kernel *k, const Instr *load, const Instr *other, int axis);

// At the first element of every cell, an index is `rest` more than a multiple of `modulus`, a power of two.
typedef struct {
  int modulus, rest;
} Residue;
// For an index that advances by 1 along the vector axis. The modulus is at most `limit`, which divides the
// width.
Residue cell_residue(const Kernel *k, const Frame *frame, const Affine *index, int limit);
// The elements, up to `limit`, that such an index is always a multiple of.
int cell_alignment(const Kernel *k, const Frame *frame, const Affine *index, int limit);

// The elements that one instruction moves, when a cell is aligned.
int piece_elements(const Kernel *k, const Frame *frame, const Instr *access);
// Whether it moves a cell's elements as whole words rather than one by one.
bool is_packed(const Kernel *k, const Frame *frame, const Instr *access);

// Sets the width, and the peeling if that is allowed, for the frame's vector axis.
void choose_vectors(const Kernel *k, Frame *frame, int max_width, bool may_peel);
