// A compiled graph: buffers at fixed places, and the steps that fill them.
#pragma once

#include "compile/kernel.h"

typedef enum {
  BUFFER_INPUT,    // the caller writes it
  BUFFER_CONSTANT, // `data`
  BUFFER_ARENA,    // at `offset` in the one block of working memory
} BufferKind;

#define BUFFER_ALIGNMENT 256

typedef struct {
  BufferKind kind;
  int64_t bytes, offset;
  int input;     // its place in Graph.inputs
  bool is_state; // an input that the steps overwrite
  const void *data;
  const Node *node; // the value that it holds, row-major; NULL for a workspace or partial results
} Buffer;

// An array inside a buffer. Offset and strides count elements.
typedef struct {
  BufferId buffer;
  DType dtype;
  Shape shape;
  int64_t offset;
  const int64_t *strides;
  bool is_fixed; // of a step's operand: no step ever writes it
} Layout;

Layout layout_row_major(Context *cx, BufferId buffer, DType dtype, Shape shape);
bool layout_is_row_major(const Layout *layout);

// An error that only shows while running. The lowest index recorded is the one reported.
typedef struct {
  Loc at;
  const char *message;
} Fault;
#define NO_FAULT UINT32_MAX

typedef int32_t StepId;

// A fused kernel, or a call of one primitive that the back end implements. A CONTRACTION and a SCATTER have
// both: see compile/contraction.h and compile/scatter.h.
typedef struct Step {
  Kernel *kernel;
  const Node *call;
  // A call's operands, in layouts that the back end accepted, and its results, which are row-major but for
  // AttentionAttrs.tokens_first, and never empty. The result of a SCATTER already holds its first operand.
  Layout *operands, *results;
  int operand_count, result_count;
  uint32_t fault; // what a linear algebra call records when it fails
  // Another contraction that shares this one's launch. The fields below count it and its own siblings too.
  const struct Step *sibling;

  VEC(BufferId) reads, writes;
  VEC(StepId) after;         // steps that must finish first, reuse of memory included; all are earlier
  VEC(const Node *) members; // the primitives that it computes, in order
  const char *boundary;      // why its results are stored and not fused into their consumers
  int64_t bytes;             // the least that it moves
  double operations;

  // Set by the back end's `lower`.
  void *code;
  int launches;
  bool visits_host; // a library that waits for the host in the middle of a GPU run
  int64_t workspace_bytes;
  BufferId workspace; // then placed by the plan, or NO_BUFFER
} Step;

typedef struct {
  const char *name;
  BufferId buffer; // holds it row-major from its first byte
  DType dtype;
  Shape shape;
} PlanOutput;

typedef struct {
  const Graph *graph; // after the passes, with the same inputs
  VEC(Buffer) buffers;
  VEC(Step) steps;
  StepId hoisted_count;    // with feedback, this many steps at the front never need to run again
  BufferId *input_buffers; // by place in Graph.inputs; NO_BUFFER for one that nothing reads
  VEC(PlanOutput) outputs;
  VEC(Fault) faults;
  int64_t arena_bytes, peak_bytes, io_bytes;
  int64_t launches; // per evaluation
} Plan;

// "CompiledBroadcastMultiplyAdd", or the name of a lone primitive.
const char *step_label(Context *cx, const Step *step);
