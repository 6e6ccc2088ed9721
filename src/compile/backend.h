// What the compiler and the runner ask of a device. Failures unwind through the context that is passed or
// that the program was prepared with, and what a program holds is released with that context.
#pragma once

#include "compile/scatter.h"
#include "compile/target.h"

#define COMPILER_WORD "--serve-compiler"

typedef struct {
  int index;             // which GPU
  const char *arch;      // such as "sm_90": compile for this, with no GPU
  const char *cache_dir; // NULL for no cache
  const char *program;   // that starts a helper when given COMPILER_WORD and an architecture; or NULL
  bool tf32, tune;
  bool separate_buffers; // one allocation per buffer, so that sanitizers see overruns
} DeviceOptions;

typedef struct Backend Backend;

// Each back end's own device and program start with these.
typedef struct {
  const Backend *backend;
  const char *id;   // "cpu", "cuda:0"
  const char *name; // "NVIDIA H200"
  Target target;
  DeviceOptions options;
  double *starting_ms; // a running total of the waits for it or for cuDNN to start; NULL if it has none
} Device;

typedef struct Program {
  Context *cx;
  Device *device;
  const Plan *plan;
  void **shared; // unless NULL, by buffer: memory that already holds an input or a constant, or NULL
  // Set with `shared`. Gives the address of what the programs know by this name: NULL, until one of them
  // takes memory for it from `owner`.
  void **(*share)(struct Program *program, const char *name, Context **owner);
  void *sharer;
} Program;

typedef struct {
  const char *name; // a file name made by the back end
  const char *text;
} SourceFile;

struct Backend {
  // The device lives as long as `cx`, and may serve several programs.
  Device *(*open)(Context *cx, DeviceOptions options);
  // Lines on the devices, libraries and instruction sets found and missing. Never fails.
  const char *(*describe)(Context *cx);

  // Whether it runs this composite as a call, or this form of CONTRACTION. It runs SCATTER, and every
  // KIND_CALL primitive.
  bool (*claims)(const Device *device, const Node *node);
  // Whether a call takes this operand with these strides and offset; if not, it gets a row-major copy. Not
  // asked about a row-major layout at offset 0. The layout has no buffer yet.
  bool (*accepts)(const Device *device, const Node *call, int operand, const Layout *layout);
  // Whether `cores` contractions like this one, which share all but their weights, can be finished by one
  // kernel of this kind. Not asked about one core with a pointwise kernel.
  bool (*takes_epilogue)(const Device *device, const Node *contraction, int cores, EpilogueKind kind);
  // Whether a contraction can become a sibling of an earlier one over the same x. May be NULL.
  bool (*shares_launch)(const Device *device, const Step *first, const Step *other);
  ScatterMethod (*scatter_method)(const Device *device, const Node *scatter);
  // Into how many parts to cut the rows of a step's kernel that can be split; 1 leaves it whole.
  int64_t (*parts)(const Device *device, const Step *step);
  // In how many bands a kernel over rows could also do the sums of one over its columns. 0 if that is not
  // worth the bytes that it saves.
  int64_t (*bands)(const Device *device, const Kernel *rows, const Kernel *columns, int64_t saved_bytes);
  // Fills in the step's `code`, `launches` and `workspace_bytes`. Buffer ids may still change after this.
  void (*lower)(Context *cx, Device *device, Step *step);

  // Compiles. A dry run stops here.
  Program *(*prepare)(Context *cx, Device *device, const Plan *plan);
  // Optional: what the helper of DeviceOptions.program does, on its standard streams.
  void (*serve_compiler)(Context *cx, const char *arch);
  size_t (*sources)(Program *program, SourceFile **files);
  // The bytes that a plan may take, or 0 if unknown.
  int64_t (*free_bytes)(Device *device);
  // A copy of the bytes on the device, for Program.shared. It lives as long as `cx`.
  void *(*hold)(Context *cx, Device *device, const void *host, int64_t bytes);
  bool reads_in_place; // constants, and inputs other than state, stay where the host has them
  // Takes the plan's memory and sets its constants, but for what is shared.
  void (*allocate)(Program *program);
  // Gives an input its value. `host` may be unaligned and must outlive the program, which may read it in
  // place. To change a value later, write it again.
  void (*write)(Program *program, BufferId input, const void *host);
  // Starts the steps from `first` up to but not including `end`.
  void (*run)(Program *program, StepId first, StepId end);
  // The same `count` times over, without waiting in between where the device has a queue; gives each time.
  void (*time)(Program *program, StepId first, StepId end, int count, double *milliseconds);
  // Waits for the device, and gives the lowest fault recorded so far, or NO_FAULT.
  uint32_t (*finish)(Program *program);
  // Waits, and gives the buffer's bytes on the host. They stay valid until the next `run` or `time`.
  const void *(*read)(Program *program, BufferId buffer);
};

static inline void *shared_memory(const Program *program, BufferId buffer) {
  return program->shared ? program->shared[buffer] : NULL;
}

extern const Backend cpu_backend, cuda_backend;
