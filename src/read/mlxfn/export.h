// An export as parsed, and the table of MLX's primitives.
#pragma once

#include "read/mlxfn/mlxfn.h"

#define RELEASE(major, minor, patch) (((major)*1000 + (minor)) * 1000 + (patch))
#define MAX_STATE_FIELDS 8

// An array of a trace.
typedef struct {
  ArrayType recorded;
  const void *data; // of a constant
  Node *node;       // once built
} Slot;

typedef VEC(Slot *) Slots;

typedef enum {
  FIELD_BOOL,
  FIELD_I32,
  FIELD_I64,
  FIELD_F32,
  FIELD_F64,
  FIELD_STRING,
  FIELD_DTYPE,
  FIELD_I32_LIST,
  FIELD_I64_LIST,
  FIELD_LAUNCH, // how a custom kernel is launched; read as None
} FieldType;

typedef struct {
  const char *name;
  FieldType type;
  int since;     // the first release that writes it
  int otherwise; // its value before that
} StateField;

// One use of a primitive.
typedef struct {
  const struct MlxPrimitive *primitive;
  Value *state; // by field
  Slots operands, results;
  bool on_gpu;
} Application;

typedef struct {
  Interpreter *in;
  Graph *g;
  const Application *application;
  Map functions; // of the primitives so far, by name
} Lowering;

typedef struct MlxPrimitive {
  const char *name;
  // Most primitives are an expression of the text format, so that the ops check a file's every number. It
  // sees the operands, the state's fields, the `shape`, `dtype` and `count` of the recorded results, and
  // whether it was exported `on_gpu`.
  const char *operands, *meaning;
  Value (*lower)(const Lowering *lowering); // instead, for the others
  bool is_elementwise;
  int before; // if not 0, the row is only for releases before this one, and stands before the later row
  StateField state[MAX_STATE_FIELDS];
} MlxPrimitive;

typedef struct {
  VEC(const char *) input_names;
  Slots inputs, constants, outputs;
  VEC(Application) tape;
} Trace;

typedef struct Export {
  const char *version;
  bool is_shapeless;
  VEC(Trace) traces;
} Export;

// parse.c
Export parse_export(Context *cx, Loc file, Bytes bytes);

// primitives.c
// NULL if unknown.
const MlxPrimitive *find_mlx_primitive(const char *name, int release);
int state_field_count(const MlxPrimitive *primitive);

// lower.c
Value state_value(const Lowering *lowering, const char *name);
void expect_operands(const Lowering *lowering, size_t count);
Value operand_value(const Lowering *lowering, size_t index);
// For primitives whose state holds extents: fails if a shapeless trace now gives operand 0 another shape.
void expect_recorded_shape(const Lowering *lowering);

// lower_indexing.c
typedef Value LoweringRule(const Lowering *lowering);
LoweringRule lower_mlx_gather, lower_mlx_scatter, lower_mlx_slice, lower_mlx_slice_update;

// lower_others.c
LoweringRule lower_mlx_broadcast_axes, lower_mlx_attention, refuse_custom_kernel;
