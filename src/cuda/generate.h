// CUDA source for a fused kernel.
#pragma once

#include "compile/backend.h"

#define WARP 32
#define VECTOR_BYTES 16 // the widest access, and the alignment that the libraries' fast kernels need

// From the device, or from a table for --arch.
typedef struct {
  int arch; // 90 for sm_90
  int multiprocessors;
  int threads_per_multiprocessor;
  int shared_bytes_per_block; // the most that a kernel can ask for
  int64_t l2_bytes;
  int max_cluster; // blocks, each with a multiprocessor to itself: a power of two, and 1 without clusters
} GpuLimits;

// The source may include the embedded headers by their base names: every .cuh under src/cuda, scalar_rules.h
// and reducer_rules.h. It defines `extern "C" __global__ void mlxrun_kernel(...)`, and holds none of the
// user's text and no buffer ids, so that equal kernels compile once.
typedef struct {
  const char *source;
  unsigned grid[3], block[3];
  unsigned shared_bytes;        // dynamic
  unsigned cluster;             // blocks along x, or 0
  bool takes_fault;             // a last parameter, `unsigned *`, that faults are recorded in with atomicMin
  const int64_t *skipped_bytes; // of a generated kernel, by argument
} GpuKernel;

// Its parameters point `skipped_bytes` into the kernel's arguments, in order, each aligned to
// BUFFER_ALIGNMENT.
GpuKernel generate_kernel(Context *cx, const GpuLimits *gpu, const Kernel *given);

// How the kernel of a contraction calls its epilogue: for one column of several rows, or the other way round.
#define EPILOGUE_RUN 8 // neighbours along N that are finished together, or items that are reduced together
typedef struct {
  int64_t rows, columns; // of the sums; rows go through the batch
  int cores, steps;
  int width; // of the runs of sums that it is given
  bool steps_are_columns;
  // A pointwise one is given positions ahead of their sums, and starts loads of up to this many bytes.
  int preloaded_bytes;
} EpilogueFrame;

// `source` defines the type Epilogue that products/finish.cuh calls. Its members are the addresses of the
// kernel's arguments but for the sums, as in a GpuKernel, and then the fault word.
typedef struct {
  const char *source;
  const int64_t *skipped_bytes;
} GpuEpilogue;
#define EPILOGUE_INCLUDES "#include \"reducer_rules.h\"\n#include \"thread_groups.cuh\"\n"
GpuEpilogue generate_epilogue(Context *cx, const Kernel *given, EpilogueFrame frame);

// `source` defines the type Loader that sort/scatter.cuh calls, with members as an Epilogue's. Each call
// computes `steps` runs of neighbouring updates, whose width divides the one that was asked for.
typedef struct {
  const char *source;
  const int64_t *skipped_bytes;
  int width;
} GpuLoader;
GpuLoader generate_loader(Context *cx, const Kernel *given, int steps, int64_t width);

// A static member of a form of attention, whose arrays have the layouts Array0, Array1 and so on. The
// function's start at `first_array`. The caller may give it the element of `tiled_array`.
const char *generate_score_function(Context *cx, const char *name, const struct ScoreFunction *f,
                                    int first_array, int tiled_array);

int64_t generate_parts(const GpuLimits *gpu, const Kernel *kernel);
int64_t generate_bands(const GpuLimits *gpu, const Kernel *rows, const Kernel *columns);
// Sets the fields of the target that follow from the schedules here: busy_, short_ and held_.
void generate_describe_target(const GpuLimits *gpu, Target *target);
