// The ways to run a contraction, and the choice among them by estimated time.
#pragma once

#include "cuda/actions.h"
#include "cuda/calls/products/problem.h"

typedef enum { TACTIC_LIBRARY, TACTIC_GEMV, TACTIC_MMA, TACTIC_WGMMA } TacticKind;
typedef enum { LOADER_TMA, LOADER_COPY, LOADER_DECODE, LOADER_REGISTERS } LoaderKind; // as in slabs.cuh

enum { REALIGNS_X = 1, REALIGNS_WEIGHTS = 2 };

// work.cuh explains the sides A and B.
typedef struct {
  TacticKind kind;
  bool is_swapped, sorts, ping_pongs;
  bool uses_registers; // for the weights of wgmma
  int realigns;        // a set of the operands that are first copied, each in a launch of its own
  int warps;           // that multiply
  int k_warps;         // of those, how many share out a step of a GEMV
  int turns;           // how often they do
  int fragments;       // of 16 rows of A, for each warp and core
  int tile_b;          // for each core
  int producers;       // warpgroups
  int cluster, k_parts;
  int resident; // blocks on a multiprocessor
  int ahead;    // steps whose slabs are on their way

  // What follows from those, by complete_tactic.
  bool uses_fp8, is_permuted;
  bool scales_sums; // see Gemv::multiply_codes
  LoaderKind x_loader, weights_loader;
  int boxed_parts;   // of weights that go to registers: those that the TMA loads
  int stage_threads; // of the producers: the others fill the ring of weights
  int tile_a, depth, warps_per_tile, stages, threads, shared_bytes;
  int producer_registers, consumer_registers; // 0 if all warps keep theirs
  int64_t a_tiles, b_parts, b_tiles_per_part, steps_per_part;
  int64_t items; // at the most
  double seconds, rank;
} Tactic;

static inline int tactic_a_lines(const Problem *p, const Tactic *t) {
  return t->tile_a * (t->is_swapped ? p->cores : 1);
}
static inline int tactic_b_lines(const Problem *p, const Tactic *t) {
  return t->tile_b * (t->is_swapped ? 1 : p->cores);
}
// Neither a box of the TMA nor a wgmma has over 256 lines.
static inline int tactic_b_halves(const Tactic *t) { return t->tile_b > 256 ? 2 : 1; }
// The numbers that a thread reads from a line at once, if it decodes them.
int unit_length(const ProductOperand *operand);

// The steps of a tile that one of its slabs serves.
int slab_steps(const Tactic *t, const ProductOperand *operand);

// The bytes of `length` numbers in a part of a line, and from line to line in a Slab of slabs.cuh.
int64_t part_bytes(const ProductOperand *operand, int part, int64_t length);
int slab_pitch(const ProductOperand *operand, int part, int span, int residue);
// Of the slabs of weights that go to registers.
static inline int slab_residue(const Tactic *t) { return t->kind == TACTIC_GEMV ? 64 : 16; }
int slab_span(const Problem *p, const Tactic *t, int part);
// The problem that the kernel of a tactic that realigns is left with.
Problem realigned_problem(const Problem *p, const Tactic *t);

// The words that $MLXRUN_CUDA_TACTIC may ask for.
typedef struct {
  char text[192];
} TacticText;
TacticText tactic_text(const Tactic *t);

// resources.c. False if the kernel cannot run the problem in this way.
bool complete_tactic(const GpuLimits *gpu, const Problem *p, Tactic *t);
// Those that a tiled kernel can give to loading for its epilogue ahead of time.
int spare_registers(const Problem *p, const Tactic *t);
// Those that it can fill before its tile is multiplied.
int idle_registers(const Problem *p, const Tactic *t);
// Whether wgmma gains by taking its weights from registers.
bool can_use_registers(const Problem *p);
// estimates.c
double estimate_seconds(const Device *device, const Problem *p, const Tactic *t);

// The fastest first, each unlike those before it. There may be none.
#define MAX_TACTICS 8
typedef struct {
  int count;
  bool is_asked_for; // ranked by $MLXRUN_CUDA_TACTIC, not by time
  Tactic items[MAX_TACTICS];
} Tactics;
const Tactics *best_tactics(const CudaDevice *device, const Problem *problem);

// source.c. One launch for the step and its siblings, whose problems and tactics these are.
#define MAX_SIBLINGS 4
void add_own_contractions(Lowering *lowering, const Problem *problems, const Tactic *tactics);
