// An elementwise function of a score, its position and other arrays, which attention works out a tile at a
// time, as FlexAttention does (https://arxiv.org/abs/2412.05496).
#pragma once

#include "graph/graph.h"

enum { MOST_SCORE_OPS = 48, MOST_SCORE_ARRAYS = 8 };
enum { TOKEN_AXIS = 2, KEY_AXIS = 3 }; // of the scores, [B, H, L, S]

// A value is held in the widened type of its `dtype`.
typedef struct {
  enum { SCORE_GIVEN, SCORE_ARRAY, SCORE_POSITION, SCORE_CONSTANT, SCORE_MAP } kind;
  DType dtype;
  Axes varies;
  int number; // of the array, or the position's axis
  Scalar constant;
  Prim prim;
  int operand_count, operands[3];
  bool rounds; // to `dtype`
} ScoreOp;

// Its value is that of the last op.
typedef struct ScoreFunction {
  int count, array_count;
  ScoreOp ops[MOST_SCORE_OPS];
} ScoreFunction;

typedef struct {
  Graph *g;
  Shape scores;
  ScoreFunction *function;
  Node *arrays[MOST_SCORE_ARRAYS];     // broadcast to the scores
  const Node *sources[MOST_SCORE_OPS]; // what each op stands for, where it may be asked for again
  bool is_full;                        // so that the function is not whole
} ScoreWriter;

ScoreWriter score_writer(Graph *g, Shape scores);
// Whether a function may have this node as an op.
bool is_score_op(const Node *node);
// These give the op's number.
int write_score_op(ScoreWriter *w, ScoreOp op);
int write_score_map(ScoreWriter *w, const Node *node, const int *operands, bool rounds);
// x broadcasts to the scores. With `computes`, it is worked out in the function if storing it would take
// much.
int write_score_array(ScoreWriter *w, Node *x, bool computes);

static inline const ScoreOp *score_result(const ScoreFunction *f) { return &f->ops[f->count - 1]; }
// The function as nodes.
Node *build_score_function(Graph *g, const ScoreFunction *f, Node *scores, Node *const *arrays);
