// What a step is lowered to: launches of kernels and calls of libraries, which run one after another.
#pragma once

#include "cuda/modules.h"
#include "cuda/tensor_map.h"

// An argument. Buffers have no address yet when a step is lowered, so they are named by their role in it.
typedef struct {
  enum {
    PLACE_NULL,
    PLACE_NUMBER,
    PLACE_OPERAND,
    PLACE_RESULT,
    PLACE_WORKSPACE,
    PLACE_ARGUMENT,
    PLACE_FAULT,
    PLACE_COUNTERS
  } kind;
  int index;
  int64_t value;            // a number, or an offset in bytes
  const TensorBoxes *boxes; // if what is passed is a tensor map over the place, by value
  const Step *sibling;      // whose operand or argument it is, if not the step's own
} Place;

// An operand's place is that of its element [0, 0, ...].
static inline Place operand_place(int index) { return (Place){PLACE_OPERAND, .index = index}; }
static inline Place result_place(int index) { return (Place){PLACE_RESULT, .index = index}; }
static inline Place place_after(Place p, int64_t bytes) {
  return (Place){p.kind, p.index, .value = p.value + bytes};
}
static inline Place number_place(int64_t value) { return (Place){PLACE_NUMBER, .value = value}; }
static inline Place argument_place(int index, int64_t bytes) {
  return (Place){PLACE_ARGUMENT, index, .value = bytes};
}
#define NULL_PLACE ((Place){.kind = PLACE_NULL})
// The word that faults are recorded in with atomicMin.
#define FAULT_PLACE ((Place){.kind = PLACE_FAULT})

// A step whose buffers are allocated.
typedef struct {
  Context *cx;
  CudaDevice *device;
  cudaStream_t stream;
  const Plan *plan;
  const Step *step;
  char *const *addresses; // by BufferId
  uint32_t *fault;
  char *counters;
} Running;

void *place_address(const Running *running, Place place);

typedef struct {
  // Optional. Runs once, before inputs are written and outside any capture, and may overwrite the step's
  // buffers: the time to make plans and to tune.
  void (*setup)(const Running *running, void *state);
  // Queues the work on the stream, which is being captured into a graph unless the step `visits_host`.
  void (*record)(const Running *running, void *state);
  void *state;
  bool is_exclusive; // no two such calls may run side by side, as they share the memory inside a handle
} LibraryCall;

typedef struct {
  LibraryCall call; // if it has `record`; otherwise a launch
  GpuKernel kernel;
  Place *arguments; // 8 bytes each, but for tensor maps
  int argument_count;
  Module *module;
  int variant;
} Action;

// What Step.code points to.
typedef VEC(Action) Actions;

typedef struct {
  Context *cx;
  CudaDevice *device;
  Step *step;
  // With --tune a step may have several variants, of which the fastest is kept. This is the one being added.
  int variant;
} Lowering;

// Uninitialised memory that the step has to itself while it runs, aligned to BUFFER_ALIGNMENT.
Place add_workspace(Lowering *lowering, int64_t bytes);
// Words of the step's own that are zero at first, and that it leaves so.
Place add_counters(Lowering *lowering, int64_t count);
void add_library_call(Lowering *lowering, LibraryCall call);
void add_launch(Lowering *lowering, GpuKernel kernel, const Place *arguments, int argument_count);

// A launch of a hand-written function, usually a template, from a .cuh file. A number arrives as a long long,
// a tensor map by its address, and any other place as whichever pointer the function takes.
typedef struct {
  const char *header;   // "sort.cuh"
  const char *function; // "sort_rows<float, 256>"
  int64_t blocks;       // all along x
  int threads;
  int blocks_per_multiprocessor; // to limit its registers for, or 0
  int shared_bytes;              // dynamic
  const char *definitions;       // source that the function needs, or NULL
  int braced_arguments;          // this many of the first go to it as the members of one
} TemplateLaunch;
// At least `count` threads.
TemplateLaunch thread_for_each(const char *header, const char *function, int64_t count);
void add_template_launch(Lowering *lowering, TemplateLaunch launch, const Place *arguments,
                         int argument_count);
// The function first takes the step's kernel, which `definitions` has as a generated Epilogue or Loader.
void add_template_launch_with_kernel(Lowering *lowering, TemplateLaunch launch, const int64_t *skipped_bytes,
                                     const Place *arguments, int argument_count);
#define PLACES(...) (const Place[]){__VA_ARGS__}, sizeof((const Place[]){__VA_ARGS__}) / sizeof(Place)

// For a need that shows only when a library call is set up: compiles and loads at once.
const Action *prepare_late_launch(const Running *running, TemplateLaunch launch, const Place *arguments,
                                  int argument_count);
void record_launch(const Running *running, const Action *action);

// The step's kernel as a launch of its own. `sums` stands for each core's, if it is an epilogue.
void add_kernel_launch(Lowering *lowering, const Place *sums);

bool step_is_exclusive(const Step *step);
void step_record(const Running *running);
void step_record_variant(const Running *running, int variant);
