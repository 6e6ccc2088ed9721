// The state that the parts of the generator share while they write one kernel.
#pragma once

#include "base/map.h"
#include "base/text.h"
#include "cuda/generate/schedule.h"

// The unrolled loops over a thread's work, whose variables are u, r and e. A value is computed in, and kept
// as an array over, only those that it changes in. A loop with one turn counts as absent.
typedef unsigned Loops;
enum { LOOP_STEP = 1, LOOP_REPEAT = 2, LOOP_ELEMENT = 4, ALL_LOOPS = 7 };

typedef struct {
  Loops loops;
  bool outlives_stage; // a row value
  bool is_held;        // any other value that does, and is declared ahead of it
  bool is_array;       // it outlives the loops that compute it
  ValueId twin;        // an earlier load that reads its elements a repeat sooner or later, or else itself
} ValueState;

typedef struct {
  Context *cx;
  const Kernel *k;
  const Schedule *s;
  const Frame *frame; // the schedule's, or its staging frame
  ValueState *values;

  Text definitions, body;
  Map defined;
  int depth;
  int64_t scratch_used, scratch_bytes; // of shared memory, for thread groups larger than a warp
  int barriers;                        // between posting to scratch and collecting from it
  bool takes_fault, has_met_cluster;
} Emitter;

// Text (emitter.c)

#define TEXT(...) format_string(e->cx, __VA_ARGS__)
PRINTF_LIKE(2, 3) void emit(Emitter *e, const char *format, ...);
PRINTF_LIKE(2, 3) void open_block(Emitter *e, const char *format, ...);
void close_block(Emitter *e);
// Adds a line ahead of the kernel, unless it is there already.
void define_once(Emitter *e, const char *definition);
// Two conditions, of which either may be "true".
const char *both(Emitter *e, const char *a, const char *b);

Loops present_loops(const Emitter *e, Loops loops);
// "FOR(u, 4) FOR(e, 8) ", "[u][e]", "[4][8]", and "u" or "0".
const char *loop_heads(Emitter *e, Loops loops);
const char *subscripts(Emitter *e, Loops loops);
const char *array_extents(Emitter *e, Loops loops);
const char *loop_variable(const Emitter *e, Loops loop);
void open_loops(Emitter *e, Loops loops);
void close_loops(Emitter *e, Loops loops);

// Positions (positions.c)

Loops loops_of_axes(const Emitter *e, Axes axes);
// These declare the positions of the axes that a row, a round or a tile fixes.
void emit_row_positions(Emitter *e);
void emit_round_positions(Emitter *e);
void emit_tile_origin(Emitter *e);
void emit_tile_positions(Emitter *e);
// Of an epilogue, from the variables `stepped`, `shared` and `part`.
void emit_epilogue_positions(Emitter *e, const EpilogueFrame *given);
// Where the current element lies along a side of the tile.
const char *position_in_tile(Emitter *e, int axis);

// The subject of an expression: element e of a cell, or all its elements by way of the first.
typedef enum { AT_ELEMENT, AT_CELL } Scope;
const char *position_text(Emitter *e, int axis, Scope scope);
const char *affine_text(Emitter *e, const Affine *index, Scope scope);
const char *inside_text(Emitter *e, const char *index, int64_t extent);
// The elements of a cell that exist, and those of a span whose index lies in [0, extent).
const char *existing_span(Emitter *e);
const char *span_within(Emitter *e, const char *span, const char *start, int64_t extent);
// Whether the positions on these axes exist. A cell's says nothing about the vector axis.
const char *exists_text(Emitter *e, Axes axes, Scope scope);

// Scalar values (expressions.c)

const char *scalar_type(const Emitter *e, ValueId id);
const char *constant_text(Emitter *e, DType type, Scalar value);
const char *value_text(Emitter *e, ValueId id);
// The part of an instruction that goes before the loop over elements, if it has one.
void begin_expression(Emitter *e, ValueId id);
// The right-hand side for any instruction that does not touch memory or other positions.
const char *expression_text(Emitter *e, ValueId id);

// Memory (memory.c)

const char *guards_text(Emitter *e, const Instr *instr);
void declare_load(Emitter *e, ValueId id);
void emit_load(Emitter *e, ValueId id);
void emit_prefetch(Emitter *e, ValueId id);
const char *widened_text(Emitter *e, DType stored, const char *raw);
const char *loaded_text(Emitter *e, ValueId id);
// A store has a part before, in and after the loop over elements.
void begin_store(Emitter *e, ValueId id);
void emit_store(Emitter *e, ValueId id);
void end_store(Emitter *e, ValueId id);
void emit_staging(Emitter *e);

// Reductions and scans (reductions.c)

// The loops in which a row's state differs.
Loops state_loops(const Emitter *e, ValueId id);
// Defines the reducer's type, and gives its name.
const char *reducer_text(Emitter *e, const Instr *instr);
void declare_accumulator(Emitter *e, ValueId id);
void emit_accumulate(Emitter *e, ValueId id);
void emit_flushes(Emitter *e, const bool *needed);
void emit_group_reductions(Emitter *e, const bool *needed);
void declare_carry(Emitter *e, ValueId id);
void declare_scan(Emitter *e, ValueId id);
const char *scanned_text(Emitter *e, ValueId id);
void emit_scan(Emitter *e, ValueId id);

// Bands of rows (bands.c)

// These go around all that is done for a row. The first marks in `ready` what it loads once for all rows.
void open_band(Emitter *e, bool *ready);
void close_band(Emitter *e);
void emit_band_addition(Emitter *e, ValueId id);
const char *band_sum_text(Emitter *e, ValueId id);

// Stages (stage.c)

// Finds the loops of each value, once the frame is set.
void describe_values(Emitter *e);
void declare_value(Emitter *e, ValueId id);
// Computes the marked instructions for all of a thread's cells in a round.
void emit_stage(Emitter *e, const bool *needed);
