// From a graph to a plan.
#pragma once

#include "compile/backend.h"

// The parts of the compiler that --disable-pass can turn off.
typedef enum {
  PASS_MERGE,           // equal nodes become one
  PASS_FOLD,            // scalar constants are computed
  PASS_SIMPLIFY,        // exact rewrites of views, casts and reductions
  PASS_PACKED_WEIGHTS,  // a product reads quantised or gathered weights as they are stored
  PASS_ATTENTION,       // attention that is written out becomes the primitive
  PASS_EPILOGUES,       // what follows a product or a convolution joins it
  PASS_SPLIT_BROADCAST, // each kernel gets its own copy of a shared broadcast
  PASS_SPLIT_CHEAP,     // and of casts and other cheap producers
  PASS_FUSE,            // producers join their consumers' kernels
  PASS_SIBLINGS,        // kernels that read the same data share a pass
  PASS_CONTRACT,        // a multiply and an add become an FMA
  PASS_COUNT
} Pass;

extern const char *const pass_names[PASS_COUNT];

typedef struct {
  uint32_t disabled; // a bit per Pass
  // Each output `next.X` is also written to input X, whose type and shape it has, for the next evaluation.
  bool feedback;
  bool hoists_nothing; // with feedback: any input may change between steps
} CompileOptions;

static inline bool pass_enabled(CompileOptions options, Pass pass) { return !(options.disabled >> pass & 1); }

#define STATE_PREFIX "next." // of the outputs that feedback writes to inputs

#define ALL_PASSES ((1u << PASS_COUNT) - 1) // --no-compile

// The rewrites that come before fusion, in order: NULL past the last. The first leaves the graph as it was
// read.
const char *pipeline_name(size_t place);
// Runs them up to and including `last`. With MLXRUN_VERIFY_PASSES=1, verifies the graph that each gives.
const Graph *run_pipeline(Context *cx, const Graph *graph, const Device *device, CompileOptions options,
                          size_t last);

// Compiles what the graph's outputs need. The graph is not changed.
Plan *compile(Context *cx, const Graph *graph, Device *device, CompileOptions options);
